"""A segmenter without a network, for tests of what goes into it and what comes out."""

from types import SimpleNamespace

import numpy as np

from uvos_jax.cli import options
from uvos_jax.inference.result import Result
from uvos_jax.settings import Settings


class StandIn:
    """`judge` gives a frame's logits: by default, its red. `midway` is called after each frame."""

    def __init__(self):
        self.model = SimpleNamespace(variables={}, preprocessing=None)
        self.settings, self.judged, self.tracks = Settings(), [], None
        self.judge = lambda frame: (frame.pixels[..., 0] - np.float32(127.5)) / 16
        self.midway = lambda: None

    def results(self, frames, wanted=None, live=False):
        for frame in frames:
            if wanted is None or frame.name in wanted:
                self.judged.append(frame.name)
                yield Result(frame, self.judge(frame), self.tracks)
                self.midway()

    def serve_the_command(self, monkeypatch):
        def segmenter_of(args):
            self.settings = Settings(per_frame=args.per_frame, flip=args.flip)
            return self

        monkeypatch.setattr(options, "segmenter_of", segmenter_of)
        monkeypatch.setattr("uvos_jax.cli.segment.tune_process", lambda: None)
        return self


def red_squares(count, height=48, width=64):
    """A square that moves right, and a dot that stays."""
    frames = np.full((count, height, width, 3), (20, 90, 160), np.uint8)
    for t, frame in enumerate(frames):
        frame[10:30, t % 40 : t % 40 + 20] = frame[40:44, 4:8] = (240, 60, 30)
    return frames


def contents(folder):
    """Of every file and folder under it, hidden ones included."""
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }

"""Writing small videos of any kind, and reading their frames."""

from fractions import Fraction

import av
import numpy as np

from uvos_jax.media.opening import open_footage

X265 = {"x265-params": "log-level=none:pools=none:frame-threads=1:keyint=8", "preset": "ultrafast"}


def record(path, frames, codec="libx264", pixels="yuv420p", options=None, **extras):
    """`frames` are RGB or RGBA arrays, or PyAV's own, at 25 a second.

    The extras are `muxer` options, the codec's `tags`, the `first` frame's number, and `sounds`
    as (codec, rate, language), each with a beep in its second half.
    """
    first = extras.get("first", 0)
    with av.open(str(path), "w", container_options=extras.get("muxer", {})) as output:
        video = output.add_stream(codec, rate=25, options=dict(options or {}))
        frames = [_as_frame(frame) for frame in frames]
        video.width, video.height, video.pix_fmt = frames[0].width, frames[0].height, pixels
        for name, value in extras.get("tags", {}).items():
            setattr(video.codec_context, name, value)
        tracks = []
        for name, rate, language in extras.get("sounds", ()):
            tracks.append((output.add_stream(name, rate=rate, layout="mono"), rate))
            tracks[-1][0].metadata["language"] = language
        for tick, frame in enumerate(frames, first):
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
        for track, rate in tracks:
            ticks = np.arange(len(frames) * rate // 25)
            wave = np.float32(0.5 * np.sin(ticks * 0.1) * (ticks >= len(ticks) / 2))
            tone = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
            tone.sample_rate, tone.pts = rate, first * rate // 25
            output.mux([*track.encode(tone), *track.encode(None)])
    return path


def _as_frame(frame):
    if isinstance(frame, av.VideoFrame):
        return frame
    layout = "rgba" if frame.shape[2] == 4 else "rgb24"
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), layout)


def shown(path, *span):
    return np.array([frame.pixels for frame in open_footage(path, *span)])


def distance(pixels, others):
    assert np.shape(pixels) == np.shape(others)
    return np.abs(np.asarray(pixels, int) - others).mean()

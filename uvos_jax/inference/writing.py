"""Writing a clip's results: as PNGs, a video, one picture or JSON lines."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from PIL import Image

from uvos_jax.errors import InputError
from uvos_jax.inference.rendering import PALETTE, draw
from uvos_jax.inference.result import Result
from uvos_jax.inference.segmentation import Segmentation
from uvos_jax.media import marks
from uvos_jax.media.backgrounds import Background
from uvos_jax.media.footage import Footage, Frame
from uvos_jax.media.png_writer import Bands, write_png
from uvos_jax.media.results import FOLDER, LINES, PICTURE_KINDS
from uvos_jax.runtime.threads import map_ahead
from uvos_jax.settings import Cleanup


@dataclass(frozen=True)
class Look:
    """What is shown of each frame."""

    mode: str = "mask"
    background: Background | None = None
    cleanup: Cleanup = field(default_factory=Cleanup)


@dataclass(frozen=True)
class Writer:
    """Its methods return the number of frames that they wrote."""

    footage: Footage
    look: Look
    stamp: str = ""
    live: bool = False  # no result waits for a later one
    fast: bool = False
    _bands: Bands = field(default_factory=dict, init=False, repr=False)

    def write(self, results: Iterable[Result], path: Path, kind: str) -> int:
        """A folder must exist. It and a file of lines are added to."""
        if kind == FOLDER:
            with self._each(lambda f: self._png(f, path / f"{f.frame}.png"), results) as written:
                return sum(1 for _ in written)
        if kind == LINES:
            with path.open("a", encoding="ascii", newline="\n") as file:
                return self.lines(results, file)
        if kind in PICTURE_KINDS:
            return self._one_picture(iter(results), path, kind)
        from uvos_jax.media.video_writer import write_video

        with self._each(self._frame, results) as frames:
            return write_video(path, frames, self.footage, self.stamp, self.fast)

    def lines(self, results: Iterable[Result], file: TextIO, **first_fields: str) -> int:
        count = 0
        with self._each(lambda f: json.dumps(first_fields | f.to_dict()), results) as lines:
            for line in lines:
                file.write(line + "\n")
                file.flush()
                count += 1
        return count

    def _each[Made](
        self, make: Callable[[Segmentation], Made], results: Iterable[Result]
    ) -> closing[Any]:
        """A lazy map in threads, none of which is still at work once it is closed."""

        def work(result: Result) -> Made:
            return make(Segmentation(result, self.look.cleanup, self.footage.start))

        return closing(map_ahead(work, results, 0 if self.live else None))

    def _png(self, found: Segmentation, path: Path) -> None:
        picture = draw(found, self.look.mode, self.look.background, as_png=True)
        palette = PALETTE if self.look.mode == "objects" else None
        write_png(path, picture, palette, self.stamp, self._bands)

    def _frame(self, found: Segmentation) -> Frame:
        picture = draw(found, self.look.mode, self.look.background, as_png=False)
        return found.result.frame._replace(pixels=picture)

    def _one_picture(self, results: Iterator[Result], path: Path, kind: str) -> int:
        found = Segmentation(next(results), self.look.cleanup)
        if next(results, None):
            raise InputError(
                f"{self.footage.path}: it has several frames, and a {kind} file holds one; write "
                "to a folder or a video"
            )
        if kind == ".png":
            self._png(found, path)
        else:
            image = Image.fromarray(self._frame(found).pixels)
            image.save(path, "jpeg", quality=95, subsampling=0, comment=marks.mark(self.stamp))
            marks.fill_in_mark(path)
        return 1

"""What goes behind a cutout: a colour, a picture, or the frame's own background out of focus."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageOps

from uvos_jax.errors import InputError
from uvos_jax.media.pictures import read_frame_and_alpha

BLUR = "blur"
_BLUR_SIDE, _BLUR_RADIUS = 120, 2.0  # it is blurred at about this size, by this many pixels
_STEPS = 4  # the fewest distinct rows that one of those pixels becomes


class Background:
    def __init__(self, name: str) -> None:
        """`name` is "blur", a colour as CSS writes it, or a picture's path."""
        self.name = name
        self.files: list[Path] = []
        self._picture = None if name == BLUR else self._open(name)
        self._fitted = np.empty(0, np.uint8)

    def behind(self, pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """A new array like `pixels`. A picture is scaled to fill it, and cropped evenly."""
        if self._picture is None:
            return _blurred(pixels, mask)
        if self._fitted.shape != pixels.shape:
            self._fitted = np.asarray(ImageOps.fit(self._picture, pixels.shape[1::-1]))
        return self._fitted.copy()

    def _open(self, name: str) -> Image.Image:
        with suppress(ValueError):
            colour = ImageColor.getrgb(name)
            if colour[3:] not in ((), (255,)):
                raise InputError(f"{name}: a background is opaque; for alpha, leave it out")
            return Image.new("RGB", (1, 1), colour)
        if not Path(name).is_file():
            raise InputError(
                f'{name}: a background is "blur", a colour such as "#00ff00" or "white", or a '
                "picture, and there is no such file"
            )
        self.files = [Path(name)]
        pixels, alpha = read_frame_and_alpha(Path(name))
        if alpha is not None:  # as seen on black
            pixels = cv2.multiply(pixels, cv2.merge([alpha] * 3), scale=1 / 255)
        return Image.fromarray(pixels)


def _blurred(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The object is left out of the blur, or its colours would glow around it."""
    size = pixels.shape[1::-1]
    shrink = max(mask.size**0.5 / _BLUR_SIDE, 1)
    width, height = (max(round(side / shrink), 1) for side in size)

    def shrunk(picture: np.ndarray) -> np.ndarray:  # as smooth as it need be, and quick
        twice = cv2.resize(picture, (2 * width, 2 * height))
        return cv2.resize(twice, (width, height), interpolation=cv2.INTER_AREA)

    covered = cv2.dilate(shrunk(mask.view(np.uint8) * np.uint8(255)), np.ones((3, 3), np.uint8))
    weights = np.where(covered, np.float32(1e-3), np.float32(1))
    weighted = cv2.multiply(shrunk(pixels).astype(np.float32), cv2.merge([weights] * 3))
    total, weight = (cv2.GaussianBlur(x, (0, 0), _BLUR_RADIUS) for x in (weighted, weights))
    small = cv2.convertScaleAbs(cv2.divide(total, cv2.merge([weight] * 3)))
    # Equal rows cost a PNG next to nothing, and are not seen under so wide a blur.
    repeats = max(int(shrink / _STEPS), 1)
    return cv2.resize(small, (size[0], -(-size[1] // repeats))).repeat(repeats, 0)[: size[1]]

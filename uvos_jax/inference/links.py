"""Links: how maps travel along the flow between one frame and the next, at half size."""

from typing import NamedTuple

import cv2
import numpy as np

from uvos_jax.cues.resample import pixel_grid

COLOUR_TOLERANCE = 10.0  # the change along a path, in grey levels, that leaves 1 / e of the trust


class Carrier(NamedTuple):
    """Brings a neighbour's half-size map to this frame."""

    source: np.ndarray  # [h, w, 2]: where (x, y) each pixel lies in the neighbour
    trust: np.ndarray  # [h, w]: near 0 where the flow is wrong or hidden

    def __call__(self, votes: np.ndarray) -> np.ndarray:
        carried = np.empty_like(votes)
        for plane, out in zip(votes, carried, strict=True):  # OpenCV is slow on two channels
            np.multiply(_look_up(plane, self.source), self.trust, out=out)
        return carried


class Link(NamedTuple):
    """Between a frame and the next."""

    from_next: Carrier
    to_next: Carrier


def link(picture: np.ndarray, following: np.ndarray, flow: np.ndarray) -> Link:
    """`flow` points from one RGB picture to the following one, and has their size."""
    picture, following, forward = halve(picture), halve(following), halve(flow) / 2
    grid = pixel_grid(*forward.shape[:2])
    backward = -cv2.remap(
        forward, grid - forward, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )  # type: ignore[call-overload]

    def carrier(target: np.ndarray, neighbour: np.ndarray, source: np.ndarray) -> Carrier:
        change = cv2.absdiff(_look_up(neighbour, source), target).astype(np.float32)
        mean = np.full((1, 3), -1 / (3 * COLOUR_TOLERANCE), np.float32)
        return Carrier(source, cv2.exp(cv2.transform(change, mean)))

    return Link(
        carrier(picture, following, grid + forward), carrier(following, picture, grid + backward)
    )


def halve(x: np.ndarray) -> np.ndarray:
    return cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _look_up(x: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Bilinear, with zeros outside."""
    return cv2.remap(x, source, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]

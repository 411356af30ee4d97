"""Cutting an object out at the frame's own resolution, in a band along the mask's outline.

A pixel there is taken for a mixture `alpha F + (1 - alpha) B` of the colours just inside and just
outside the outline. That gives its alpha, and its colour without B. Where F and B look alike, or
no mixture of them explains the pixel, the mask decides.
"""

from typing import NamedTuple

import cv2
import numpy as np

from uvos_jax.inference.objects import Box, box_of

# The band reaches this share of the frame's mean side to either side: 4 pixels at 1080p. The
# constants were chosen on generated footage and DAVIS 2016 train.
REACH = 1 / 360
DEPTH, SPREAD = 1.25, 0.5  # in reaches: where F and B are sampled, across the outline and along it
NOISE = 7.0  # grey levels by which a colour varies anyway
MISFIT = 3.0  # how much more it counts that a pixel's colour lies off the line from B to F
SURE = 3.0  # the distance from B to F, in deviations, from which colour alone decides
PURE = 0.05  # this near to B or F, a pixel is no mixture


class Edge(NamedTuple):
    """The pixels of the band. Any other is wholly inside the mask, or wholly outside."""

    places: np.ndarray  # [N]: indices into the flattened frame
    alpha: np.ndarray  # [N], from 0 to 1
    colours: np.ndarray  # [3, N]: the object's own


def find_edge(pixels: np.ndarray, mask: np.ndarray) -> Edge:
    """`pixels` are uint8 RGB, and `mask` is bool."""
    reach = max(round(mask.size**0.5 * REACH), 1)
    rows, columns = _widened(box_of(mask), reach + 2)
    near = mask[rows, columns].view(np.uint8) * np.uint8(255)
    ramp = cv2.blur(near, (2 * reach + 1,) * 2)  # rises from 0 to 255 across the band
    y, x = np.divmod(np.flatnonzero((ramp > 0) & (ramp < 255)), ramp.shape[1])

    band = y * ramp.shape[1] + x
    matte = cv2.blur(near, (reach | 1,) * 2)
    across, by_mask = (picture.take(band) / np.float32(255) for picture in (ramp, matte))
    inwards = np.stack(
        [_at(ramp, x + 1, y) - _at(ramp, x - 1, y), _at(ramp, x, y + 1) - _at(ramp, x, y - 1)]
    )
    inwards /= np.hypot(*inwards) + 1e-3
    along = np.stack([-inwards[1], inwards[0]])
    x, y = x + columns.start, y + rows.start
    outline = np.stack([x, y], dtype=np.float32) - inwards * (across - 0.5) * (2 * reach + 1)
    seen = _at(pixels, x, y)

    def side(is_inside: bool) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of two samples. In a thin part they miss, and say nothing."""
        centre = outline + inwards * (DEPTH * reach * (1 if is_inside else -1))
        spots = [np.rint(centre + along * (s * reach)).astype(np.int32) for s in (-SPREAD, SPREAD)]
        hit = np.logical_and(*(_at(mask, *spot) == is_inside for spot in spots))
        one, other = (_at(pixels, *spot) for spot in spots)
        variance = ((one - other) ** 2).sum(0) / 2
        return np.where(hit, (one + other) / 2, seen), np.where(hit, variance, np.inf)

    (front, front_variance), (back, back_variance) = side(True), side(False)
    contrast, offset = front - back, seen - back
    squared = (contrast**2).sum(0) + 1
    share = ((offset * contrast).sum(0) / squared).clip(0, 1)
    misfit = ((offset - share * contrast) ** 2).sum(0)
    doubt = NOISE**2 + front_variance + back_variance + MISFIT * misfit
    trust = np.minimum(np.sqrt(squared / doubt) / SURE, 1)
    by_colour = ((share - PURE) / (1 - 2 * PURE)).clip(0, 1)
    matte.put(band, (255 * (by_mask + trust * (by_colour - by_mask)) + 0.5).astype(np.uint8))
    alpha = cv2.medianBlur(matte, min(reach | 1, 5)).take(band) / np.float32(255)  # no speckles
    # What the mixture leaves unexplained is the object's own detail, as far as the object shows.
    colours = front + alpha * (offset - alpha * contrast)
    return Edge(y * mask.shape[1] + x, alpha, colours.clip(0, 255))


def _widened(box: Box, margin: int) -> Box:
    rows, columns = (slice(max(span.start - margin, 0), span.stop + margin) for span in box)
    return rows, columns


def _at(picture: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Float32 [N], or [3, N] of a colour picture. Its border goes on for ever."""
    height, width, *channels = picture.shape
    places = y.clip(0, height - 1) * width + x.clip(0, width - 1)
    return picture.reshape(-1, *channels).take(places, 0).T.astype(np.float32, order="C")

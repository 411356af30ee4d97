"""How two pictures differ, read from their thumbnails: not at all, by motion, or by a cut."""

import cv2
import numpy as np

from uvos_jax.cues.resample import pixel_grid

# On DAVIS 2016 train, 99.9% of neighbouring frames score above this, and no two sequences do.
CUT_CORRELATION = 0.15
# Mean differences of thumbnails, in grey levels. Noise is about four times that in a 480p frame.
MILD_NOISE, MAX_NOISE = 2, 8
MAX_DRIFT = 0.15  # pixels of mean flow in a thumbnail, which noise alone can give
FAINT = 4  # grey levels of a pixel's change that are not counted as motion
MAX_ARTEFACT = 0.2  # of the picture's contrast: what compression does to a still picture's edges
MAX_FLICKER = 1.25  # the ratio of exposures up to which a picture is the same


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """Small and grey, from uint8 RGB. The functions below take these."""
    size = (160, 96) if picture.shape[1] >= picture.shape[0] else (96, 160)
    return cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)


def is_unchanged(a: np.ndarray, b: np.ndarray) -> bool:
    """Noise is spread evenly. Motion, however small the object, stands out from it."""
    difference = _difference(a, b)
    noise = difference.mean()
    if noise > MAX_NOISE or difference.max() > max(2 + 6 * noise, MAX_ARTEFACT * a.std()):
        return False
    # A pan over even texture is spread as evenly as strong noise is.
    return bool(noise < MILD_NOISE or np.abs(_rough_flow(a, b)).mean() < MAX_DRIFT)


def change(a: np.ndarray, b: np.ndarray) -> float:
    """The mean difference in grey levels, beyond what is `FAINT`."""
    return float(_clear_difference(a, b).mean())


def distance_moved(a: np.ndarray, b: np.ndarray) -> float:
    """How far what has changed has moved, in a thumbnail's pixels, whatever its size."""
    weights = _clear_difference(a, b)
    lengths = np.linalg.norm(_rough_flow(a, b, halvings=1), axis=-1)
    return float((lengths * weights).sum() / (weights.sum() + 1))


def is_cut(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether the pictures show different shots, so that flow between them would be noise."""
    return not is_unchanged(a, b) and _likeness(a, b) < CUT_CORRELATION


def _difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of each pixel, at the brighter one's exposure, where highlights may have been clipped."""
    dark, bright = sorted((a, b), key=cv2.mean)
    gain = min((cv2.mean(bright)[0] + 1) / (cv2.mean(dark)[0] + 1), MAX_FLICKER)
    return np.abs(bright - np.minimum(dark * np.float32(gain), 255))


def _clear_difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(_difference(a, b) - FAINT, 0)


def _rough_flow(a: np.ndarray, b: np.ndarray, halvings: int = 2) -> np.ndarray:
    """At the thumbnails' size, but only as fine as after that many `halvings`."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(halvings)
    return estimator.calc(a, b, None)  # type: ignore[call-overload]


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The correlation of two grey pictures' detail, once the motion between them is undone."""
    grid = pixel_grid(*a.shape)
    source = grid + _rough_flow(a, b)
    warped = cv2.remap(
        b, source[..., 0], source[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    x, y = (p - cv2.GaussianBlur(p.astype(np.float32), (0, 0), 3) for p in (a, warped))
    # The added grey level makes two featureless pictures alike.
    return float((np.mean(x * y) + 1) / np.sqrt((np.mean(x * x) + 1) * (np.mean(y * y) + 1)))

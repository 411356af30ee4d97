"""The quick ways in which masks are read and scored from disk."""

import contextlib
import io
import multiprocessing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers import save
from uvos_jax import InputError
from uvos_jax.media.masks import read_mask
from uvos_jax.media.pictures import MemoryFile, decode, in_memory
from uvos_jax.media.sparse_png import read_grey_png
from uvos_jax.scoring import score_masks, workers


@st.composite
def grey_maps(draw):
    """Black, with up to three boxes that are flat or noisy, and often touch the edge."""
    pixels = np.zeros((draw(st.integers(1, 40)), draw(st.integers(1, 70))), np.uint8)
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    for _ in range(draw(st.integers(0, 3))):
        box = pixels[
            tuple(slice(*np.sort(rng.integers(-5, n + 5, 2)).clip(0)) for n in pixels.shape)
        ]
        box[:] = rng.integers(0, 256, box.shape) if draw(st.booleans()) else 255
    return pixels


def encodings(pixels):
    by_pillow = io.BytesIO()
    Image.fromarray(pixels).save(by_pillow, "png", optimize=True)
    contents = [by_pillow.getvalue(), in_memory("", pixels).content]
    for name in "NONE", "SUB", "UP", "AVG", "PAETH":
        options = cv2.IMWRITE_PNG_FILTER, getattr(cv2, f"IMWRITE_PNG_FILTER_{name}")
        contents.append(cv2.imencode(".png", pixels, options)[1].tobytes())
    return contents


@given(grey_maps())
def test_a_grey_png_is_read_exactly_whatever_its_filters(pixels):
    for content in encodings(pixels):
        np.testing.assert_array_equal(read_grey_png(MemoryFile("a.png", content)), pixels)


@given(grey_maps(), st.floats(0, 0.999), st.booleans())
def test_a_damaged_png_is_refused_or_read_right(pixels, share, truncate):
    for content in encodings(pixels):
        at = int(share * len(content))
        damaged = content[:at] + (
            b"" if truncate else bytes([content[at] ^ 16]) + content[at + 1 :]
        )
        with contextlib.suppress(InputError):
            result = read_grey_png(MemoryFile("a.png", damaged))
            assert result is None or np.array_equal(result, pixels)


def test_a_png_turned_by_its_exif_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.uint8([[0, 0, 255]])).save(tmp_path / "a.png", exif=exif)
    assert read_mask(tmp_path / "a.png").levels.tolist() == [[0], [0], [255]]
    assert decode(tmp_path / "a.png").size == (1, 3)


def test_processes_give_the_scores_and_the_refusals_of_threads(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for name in [
        f"{kind}/{clip}/{t}.png" for kind in ("truth", "guess") for clip in "ab" for t in range(9)
    ]:
        save(tmp_path / name, rng.integers(0, 256, (12, 20), np.uint8))
    monkeypatch.chdir(tmp_path)
    in_threads = score_masks("guess", "truth", "truth")
    monkeypatch.setattr(workers, "ITEMS_PER_PROCESS", 1)
    monkeypatch.setattr(workers, "worker_count", lambda: 2)
    monkeypatch.setattr(workers, "map_ahead", None)
    assert score_masks("guess", "truth", "truth") == in_threads
    (tmp_path / "guess/b/4.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"b/4\.png: the file is empty"):
        score_masks("guess", "truth", "truth")
    assert not multiprocessing.active_children()

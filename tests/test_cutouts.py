"""Edges and backgrounds, on generated pictures whose true alpha and colours are known."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tests.helpers import load, save
from tests.recording import distance, record, shown
from tests.stand_in import red_squares
from uvos_jax import Segmentation
from uvos_jax.inference.rendering import on_background
from uvos_jax.inference.result import Result
from uvos_jax.media.backgrounds import Background
from uvos_jax.media.footage import Frame

RED, GREEN = np.array([200, 40, 60]), np.array([30, 220, 40])


def found_in(pixels, logits, alpha=None):
    return Segmentation(Result(Frame("0", pixels, 0, 1, alpha), np.float32(logits)))


def disc(radius, height, width):
    """The distance into it, in pixels of a 1080p frame."""
    y, x = (np.indices((height, width)) + 0.5) * 1080 / height
    return radius - np.hypot(x - 900, y - 500)


@pytest.mark.parametrize("error", [-2, 0, 2])
def test_the_edge_is_the_frames_own_and_has_none_of_the_background(error):
    alpha = (disc(200, 1080, 1920) / 2 + 0.5).clip(0, 1)
    pixels = np.uint8(GREEN + alpha[..., None] * (RED - GREEN))
    cutout = found_in(pixels, disc(200 + error, 270, 480) / 2).cutout()
    near = abs(disc(200, 1080, 1920)) < 6
    assert distance(cutout[near, 3], 255 * alpha[near]) < 4
    np.testing.assert_array_equal(cutout[~near, 3], 255 * alpha[~near])
    fringe = (cutout[..., 3] > 25) & (alpha < 1)
    assert distance(cutout[fringe, :3], np.tile(RED, (fringe.sum(), 1))) < 3
    assert not cutout[disc(210, 1080, 1920) < 0].any()


def test_where_both_sides_look_alike_the_mask_decides():
    pixels = np.random.default_rng(0).integers(120, 124, (540, 960, 3), np.uint8)
    found = found_in(pixels, disc(200, 135, 240))
    assert np.sum((found.cutout()[..., 3] >= 128) != found.mask) < 50


@given(array_shapes(min_dims=2, max_dims=2, max_side=12), st.data())
def test_a_background_shows_through_the_cutouts_alpha(shape, data):
    pixels = data.draw(arrays(np.uint8, (*shape, 3)))
    logits = np.where(data.draw(arrays(bool, shape)), 3, -3)
    found = found_in(pixels, logits, data.draw(st.none() | arrays(np.uint8, shape)))
    colours, alpha = np.split(found.cutout().astype(float), [3], axis=-1)
    expected = GREEN + alpha / 255 * (colours - GREEN)
    np.testing.assert_allclose(on_background(found, Background("#1edc28")), expected, atol=1.5)
    assert on_background(found, Background("blur")).shape == pixels.shape


def test_a_blur_loses_the_detail_and_does_not_glow():
    inside = disc(300, 270, 480) > 0
    stripes = GREEN + 20 * (np.indices((270, 480, 1))[1] // 2 % 2)
    pixels = np.uint8(np.where(inside[..., None], RED, stripes))
    picture = on_background(found_in(pixels, disc(300, 270, 480)), Background("blur"))
    assert np.abs(picture[disc(308, 270, 480) < 0] - (GREEN + 10)).max() < 8
    assert (picture[disc(292, 270, 480) > 0] == RED).all()


def test_a_photo_goes_to_one_file_over_a_picture_that_fills_it(uvos, stand_in):
    photo = red_squares(1)[0]
    save(Path("photo.png"), photo)
    wall = np.zeros((24, 96, 3), np.uint8)
    wall[:, 26:70] = GREEN
    save(Path("wall.png"), wall)
    uvos("segment", "photo.png", "-o", "dog.png", "--mode", "cutout")
    solid = cv2.erode(load("dog.png")[..., 3], None) == 255
    assert solid[12:28, 2:18].all() and not load("dog.png")[:8].any()
    np.testing.assert_array_equal(load("dog.png")[solid, :3], photo[solid])
    for name in "new.png", "new.JPG":
        uvos("segment", "photo.png", "-o", name, "--background", "wall.png")
        assert distance(load(name), np.where(photo[..., :1] > 127, photo, GREEN)) < 2


def test_a_video_has_the_backgrounds_colour(uvos, stand_in):
    record(Path("clip.mp4"), red_squares(3))
    uvos("segment", "clip.mp4", "-o", "out.mp4", "--mode", "cutout", "--background", "#1edc28")
    assert np.abs(shown(Path("out.mp4"))[:, :, 40:] - GREEN).max() <= 3

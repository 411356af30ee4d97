"""HDR, wide gamuts, untagged video and ICC profiles all give the colours that a viewer shows."""

import av
import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from tests import make_ordinary_inputs as scene
from tests.recording import record, shown
from uvos_jax.media.pictures import read_frame

SKIN = np.array([200, 150, 120])
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
LIGHT = TO_BT2020 @ (SKIN / 255) ** 2.4  # in BT.2020, with white at 1
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_FOR_GREEN = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"?XYZ", b"gXYZ")


def pq(light):
    power = (light * 203 / 10000) ** 0.1593
    return ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.8438


def hlg(light):
    """For a display of 1,000 nits."""
    shown = light * 0.203
    in_scene = shown * (shown @ [0.2627, 0.678, 0.0593]) ** (-1 / 6)
    bright = 0.17883 * np.log(np.maximum(12 * in_scene - 0.28467, 1e-6)) + 0.55991
    return np.where(in_scene > 1 / 12, bright, np.sqrt(3 * in_scene))


def flat_yuv(signal, red, blue, height, width):
    """One colour in video's levels, by the matrix with these weights of red and blue."""
    luma = signal @ [red, 1 - red - blue, blue]
    u, v = (signal[2] - luma) / (2 - 2 * blue), (signal[0] - luma) / (2 - 2 * red)
    levels = np.rint([16 + 219 * luma, 128 + 224 * u, 128 + 224 * v]).astype(np.uint8)
    planes = np.tile(levels[:, None, None], (1, height, width))
    return av.VideoFrame.from_ndarray(planes, "yuv444p")


@pytest.mark.parametrize(("transfer", "signal"), [(18, hlg(LIGHT)), (1, LIGHT ** (1 / 2.4))])
def test_hdr_and_wide_gamut_video(tmp_path, transfer, signal):
    frame = flat_yuv(signal, 0.2627, 0.0593, 16, 16)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    path = record(tmp_path / "a.mp4", [frame], pixels="yuv444p", tags=tags)
    np.testing.assert_allclose(shown(path)[0, 8, 8], SKIN, atol=8)
    assert np.abs(signal * 255 - SKIN).max() > 15


def test_a_frame_that_was_extracted_from_hdr_video(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([9, 16, 0, 1]))
    signal = tuple(np.rint(pq(LIGHT) * 255).astype(int))
    Image.new("RGB", (8, 8), signal).save(tmp_path / "a.png", pnginfo=chunks)
    np.testing.assert_allclose(read_frame(tmp_path / "a.png")[4, 4], SKIN, atol=8)


@pytest.mark.parametrize(
    ("size", "weights", "matrix"),
    [
        ((16, 1280), (0.2126, 0.0722), 2),
        ((1280, 16), (0.2126, 0.0722), 2),
        ((854, 480), (0.299, 0.114), 2),
        ((16, 1280), (0.299, 0.114), 6),
    ],
)
def test_only_untagged_hd_is_taken_for_bt709(tmp_path, size, weights, matrix):
    green = np.array([30, 180, 60])
    frame = flat_yuv(green / 255, *weights, *size)
    path = record(tmp_path / "a.mkv", [frame], "ffv1", "yuv444p", tags={"colorspace": matrix})
    np.testing.assert_allclose(shown(path)[0, 8, 8], green, atol=2)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif"])
def test_a_pictures_profile_is_applied(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.new("RGB", (8, 8), tuple(SKIN)).save(path, icc_profile=RED_FOR_GREEN)
    np.testing.assert_allclose(read_frame(path)[4, 4], SKIN[[1, 0, 2]], atol=3)


@pytest.mark.parametrize(
    ("mode", "profile"),
    [("RGB", SRGB), ("RGB", b"junk"), ("L", SRGB)],
    ids=["srgb", "junk", "misfit"],
)
def test_srgb_and_useless_profiles_change_no_pixel(tmp_path, mode, profile):
    image = Image.fromarray(scene.FRAMES[0]).convert(mode)
    image.save(tmp_path / "a.png", icc_profile=profile)
    np.testing.assert_array_equal(read_frame(tmp_path / "a.png"), image.convert("RGB"))

"""Animated, multi-page, deep and transparent pictures, and masks in doubtful encodings."""

import cv2
import numpy as np
import pytest
from PIL import Image

from tests import make_ordinary_inputs as scene
from tests.recording import distance, shown
from uvos_jax import InputError
from uvos_jax.media.masks import read_mask
from uvos_jax.media.opening import open_footage
from uvos_jax.media.pictures import in_memory, read_frame
from uvos_jax.media.png_writer import write_png

CLIP, LABELS = scene.SMALL_FRAMES[:3], scene.LABELS[:3]
GREY = np.array([scene.grey(frame) for frame in CLIP])
VOIDED = np.array([scene.with_void(labels) for labels in LABELS])


def save_pages(path, pictures, **options):
    first, *rest = map(Image.fromarray, pictures)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def save_all(folder, pictures, suffix="png"):
    """Arrays go through OpenCV, which can write deep colour."""
    paths = [folder / f"{t}.{suffix}" for t in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        if isinstance(picture, Image.Image):
            picture.save(path)
        else:
            assert cv2.imwrite(str(path), picture[..., ::-1] if picture.ndim == 3 else picture)
    return paths


@pytest.mark.parametrize("suffix", ["png", "webp", "avif", "tif"])
def test_animations_and_pages_are_footage(tmp_path, suffix):
    path = (
        save_pages(
            tmp_path / f"a.{suffix}", CLIP, duration=[100, 200, 100], quality=95, lossless=True
        )
        if suffix != "tif"
        else save_pages(tmp_path / "a.tif", CLIP)
    )
    frames = list(open_footage(path))
    assert distance([frame.pixels for frame in frames], CLIP) < 6
    times = [0, 0.04, 0.08] if suffix == "tif" else [0, 0.1, 0.3]
    assert [float(frame.time) for frame in frames] == times
    np.testing.assert_array_equal(shown(path, times[1], times[2]), [frames[1].pixels])
    with pytest.raises(InputError, match="holds 3 pictures"):
        shown(tmp_path)


def test_an_animated_mask_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds 3 pictures"):
        read_mask(save_pages(tmp_path / "a.png", scene.MASKS[:3]))


def test_posters_thumbnails_and_gain_maps_are_no_frames(tmp_path):
    poster = save_pages(tmp_path / "a.png", CLIP, default_image=True)
    np.testing.assert_array_equal(shown(poster), CLIP[1:])
    phone = save_pages(tmp_path / "a.jpg", CLIP[:2], format="mpo", quality=95)
    assert distance(shown(phone), CLIP[:1]) < 6
    thumbnail = Image.fromarray(CLIP[0, ::4, ::4])
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    Image.fromarray(CLIP[0]).save(tmp_path / "a.tif", save_all=True, append_images=[thumbnail])
    np.testing.assert_array_equal(shown(tmp_path / "a.tif"), CLIP[:1])


@pytest.mark.parametrize(
    ("suffix", "clip", "white", "kind"),
    [
        ("png", GREY, 255, np.uint16),
        ("png", GREY, 1023, np.uint16),
        ("pgm", GREY, 4095, np.uint16),
        ("png", CLIP, 4095, np.uint16),
        ("ppm", CLIP, 4095, np.uint16),
        ("tif", CLIP, 1023, np.uint16),
        ("tif", CLIP, 65535, np.uint16),
        ("tif", GREY, 1, np.float32),
        ("tif", GREY, 255, np.float32),
    ],
)
def test_deep_samples_are_scaled_by_their_clips_white(tmp_path, suffix, clip, white, kind):
    fading = clip // np.uint8([32, 1, 1]).reshape(3, *[1] * (clip.ndim - 1))
    deep = (fading * (white / 255)).astype(kind)
    expected = fading if clip is CLIP else np.stack([fading] * 3, -1)
    save_all(tmp_path, deep, suffix)
    assert np.abs(shown(tmp_path) - expected.astype(int)).max() <= 1
    if suffix == "tif":
        cv2.imwritemulti(
            str(tmp_path / "all.tiff"), list(deep[..., ::-1] if clip is CLIP else deep)
        )
        assert np.abs(shown(tmp_path / "all.tiff") - expected.astype(int)).max() <= 1


def test_a_dark_picture_that_was_widened_stays_dark(tmp_path):
    (path,) = save_all(tmp_path, GREY[:1] // 16 * np.uint16(257))
    np.testing.assert_array_equal(read_frame(path)[..., 0], GREY[0] // 16)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_deep_picture_is_turned_by_its_exif(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY[0]) * np.uint16(257)).save(tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(read_frame(tmp_path / f"a.{suffix}")[..., 0], GREY[0])


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (GREY[0] * np.uint16(63), "unclear which value is white"),
        (GREY[0] / np.float32(20), "unclear which value is white"),
        (GREY[0] / np.float32(128) - 1, "unclear which value is white"),
        (GREY[0] * np.float32("nan"), "not finite"),
        (CLIP[0] / np.float32(255), "colour in floats"),
    ],
)
def test_samples_without_a_clear_white_are_refused(tmp_path, samples, cause):
    cv2.imwrite(str(tmp_path / "a.tif"), samples, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    with pytest.raises(InputError, match=cause):
        read_frame(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", ["png", "webp", "tif", "gif"])
def test_a_pictures_alpha_is_read(tmp_path, suffix):
    Image.fromarray(np.dstack([scene.FRAMES[0], scene.MASKS[0]])).save(tmp_path / f"a.{suffix}")
    (frame,) = open_footage(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(frame.alpha, scene.MASKS[0])


def coloured(*colours):
    return np.uint8(colours)[LABELS]


WITH_VOID = {
    "grey ids": VOIDED,
    "16-bit ids": VOIDED.astype(np.uint16),
    "16-bit void": np.where(VOIDED == 255, np.uint16(65535), VOIDED),
    "ids in RGB": np.stack([VOIDED] * 3, -1),
    "palette as grey": [scene.palette(ids).convert("L") for ids in VOIDED],
    "palette as RGB": [scene.palette(ids).convert("RGB") for ids in VOIDED],
    "optimised palette": [scene.palette(ids).convert("RGB").quantize(4) for ids in VOIDED],
}
WITHOUT_VOID = {
    "dark colours": coloured((0, 0, 0), (64, 0, 0), (0, 0, 64)),
    "dark greys": coloured(0, 50, 100),
    "large ids": LABELS * np.uint16(1000),
    "ids in 48 bits": np.stack([LABELS.astype(np.uint16)] * 3, -1),
    "12 bits": (LABELS > 0) * np.uint16(4095),
    "alpha alone": [Image.fromarray(a) for a in coloured((0,) * 4, *[(0, 0, 0, 255)] * 2)],
    "cut-outs": [
        Image.fromarray(np.dstack(two)) for two in zip(scene.FRAMES, scene.MASKS[:3], strict=False)
    ],
    "ones and whites": (LABELS > 0) * np.uint8([1, 255, 1])[:, None, None],
}


@pytest.mark.parametrize("name", WITH_VOID | WITHOUT_VOID)
def test_masks_in_other_encodings(tmp_path, name):
    masks = list(map(read_mask, save_all(tmp_path, (WITH_VOID | WITHOUT_VOID)[name])))
    np.testing.assert_array_equal([mask.foreground for mask in masks], LABELS > 0)
    for mask, ids in zip(masks, VOIDED, strict=True):
        assert np.array_equal(mask.void, ids == 255) if name in WITH_VOID else mask.void is None


def test_white_is_void_also_where_the_objects_have_left(tmp_path):
    *_, last = save_all(tmp_path, [*VOIDED, VOIDED[0] * (LABELS[0] == 0)])
    assert not read_mask(last).foreground.any()
    np.testing.assert_array_equal(read_mask(last).void, VOIDED[0] == 255)


def test_a_mask_without_a_folder_is_judged_alone():
    np.testing.assert_array_equal(read_mask(in_memory("", VOIDED[0])).foreground, LABELS[0] > 0)


def test_soft_maps_keep_their_levels(tmp_path):
    halved = cv2.resize(
        np.roll(scene.MASKS[0], (1, 1), (0, 1)), (80, 48), interpolation=cv2.INTER_AREA
    )
    for name, levels in ("few.png", halved), ("floats.tif", GREY[0]):
        cv2.imwrite(str(tmp_path / name), levels if levels is halved else levels / np.float32(255))
        np.testing.assert_array_equal(read_mask(tmp_path / name).levels, levels)
    (tmp_path / "ours").mkdir()
    write_png(tmp_path / "ours/faint.png", LABELS[0])
    np.testing.assert_array_equal(read_mask(tmp_path / "ours/faint.png").levels, LABELS[0])


@pytest.mark.parametrize(
    ("pictures", "suffix", "cause"),
    [
        (coloured(0, 85, 255), "png", "levels 0, 85, 255, and the dark greys may be objects"),
        (
            np.where(np.arange(96 * 160).reshape(96, 160) < 5, 1, scene.MASKS[:1]),
            "png",
            "255 may be",
        ),
        (coloured((255, 255, 255), (255, 0, 0), (0, 0, 255)), "png", "no black"),
        (coloured((0, 0, 0), (128, 0, 0), (0, 128, 0)), "jpg", "blended or compressed"),
    ],
)
def test_ambiguous_masks_are_refused(tmp_path, pictures, suffix, cause):
    with pytest.raises(InputError, match=cause):
        read_mask(save_all(tmp_path, pictures, suffix)[0])

"""Objects as data: JSON lines, palette PNGs and `segment_objects`. No network runs."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy import ndimage

import uvos_jax
from tests.helpers import load, save
from tests.recording import distance, record, shown
from tests.stand_in import red_squares
from uvos_jax.inference.rendering import PALETTE, overlay
from uvos_jax.inference.result import Result
from uvos_jax.media import rle
from uvos_jax.media.footage import Frame
from uvos_jax.media.png_writer import write_png
from uvos_jax.settings import Cleanup

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=24)


def decoded(segmentation):
    """COCO's format, read one character at a time."""
    runs, number, shift = [], 0, 0
    for code in (ord(character) - 48 for character in segmentation["counts"]):
        number, shift = number + (code % 32 << shift), shift + 5
        if code < 32:
            number -= (code >= 16) << shift
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(segmentation["size"], order="F")


def of_logits(logits, tracks=None, scale=1, **cleanup):
    pixels = np.zeros((*np.multiply(logits.shape, scale), 3), np.uint8)
    result = Result(Frame("0", pixels, 0, 1), np.float32(logits), tracks)
    return uvos_jax.Segmentation(result, Cleanup(**cleanup))


def test_the_rle_is_what_pycocotools_wrote():
    mask = np.zeros((1080, 1920), bool)
    mask[:, 0] = mask[500:900, 700] = mask[510:520, 701] = mask[3:, 1500] = mask[-1, -1] = True
    assert rle.encode(mask, (0, 0), mask.shape) == {
        "size": [1080, 1920],
        "counts": "0hQ1lfQg0hZOfnnXOjCa`Yj0[Q1Tg_C\\nN",
    }


@given(arrays(bool, SHAPES), st.integers(0, 5))
def test_objects_are_the_connected_parts_largest_first(mask, min_area):
    found = of_logits(np.where(mask, 2, -2), min_area=min_area)
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    areas = np.bincount(parts.ravel(), minlength=count + 1)
    np.testing.assert_array_equal(found.mask, mask & (areas[parts] >= min_area))
    np.testing.assert_array_equal(found.soft >= 128, found.mask)
    assert [o.area for o in found.objects] == sorted(areas[1:][areas[1:] >= min_area])[::-1]
    for number, found_object in enumerate(found.objects, 1):
        own = decoded(found_object.segmentation)
        np.testing.assert_array_equal(own, found.ids == number)
        np.testing.assert_array_equal(own, parts == parts[own][0])
        y, x = np.nonzero(own)
        assert found_object.bbox == (x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1)
        assert (found_object.id, found_object.score) == (number, 0.8808)


def test_the_smallest_of_too_many_parts_share_an_id():
    logits = np.full((40, 40), -1)
    logits[::2, ::2] = 1
    found = of_logits(logits)
    assert [o.area for o in found.objects] == [1] * 253 + [400 - 253]


def test_the_threshold_is_a_probability_and_a_dropped_part_takes_its_halo_along():
    probabilities = np.array([[0.001, 0.3, 0.75, 0.3, 0.001, 0.65, 0.8, 0.9, 0.001]])
    logits = np.log(probabilities / (1 - probabilities))
    found = of_logits(logits, threshold=0.7, min_area=2)
    assert np.flatnonzero(found.mask).tolist() == [6, 7]
    assert found.objects[0].score == 0.85
    assert not found.soft[0, :5].any()
    assert 100 < found.soft[0, 5] < 128


def test_tracks_keep_their_ids_where_they_touch_or_fall_apart():
    tracks = {number: np.full((6, 12), -6, np.float32) for number in (2, 9, 255)}
    tracks[9][:, :6], tracks[2][:, 4:8], tracks[9][:, 10:] = 3, 6, 3
    found = of_logits(np.max(list(tracks.values()), 0), tracks, scale=4)
    assert found.ids[12, 2::4].tolist() == [9] * 4 + [2] * 4 + [0, 0, 9, 9]
    np.testing.assert_array_equal(found.ids > 0, found.mask)
    assert [o.id for o in found.objects] == [2, 9]
    assert len({tuple(overlay(found)[12, x]) for x in (6, 24, 36, 44)}) == 3
    assert of_logits(np.full((6, 12), -6), {}).objects == []


def test_lines_pngs_and_python_agree(uvos, stand_in):
    record(Path("clip.mp4"), red_squares(6))
    command = "segment", "clip.mp4", "--start", 0.08
    printed = uvos(*command, "-o", "-")
    uvos(*command, "-o", "clip.jsonl")
    uvos(*command, "-o", "ids", "--mode", "objects")
    uvos(*command, "-o", "ids.mp4", "--mode", "objects")
    assert Path("clip.jsonl").read_text() == printed
    lines = [json.loads(line) for line in printed.splitlines()]
    assert [line["time"] for line in lines] == [0.08, 0.12, 0.16, 0.2]
    results = uvos_jax.segment_objects(stand_in, "clip.mp4", start=0.08)
    for line, result, seen in zip(lines, results, shown(Path("ids.mp4")), strict=True):
        assert line == result.to_dict()
        with Image.open(f"ids/{line['frame']}.png") as image:
            assert image.getpalette()[:15] == [
                0,
                0,
                0,
                128,
                0,
                0,
                0,
                128,
                0,
                128,
                128,
                0,
                0,
                0,
                128,
            ]
            np.testing.assert_array_equal(image, result.ids)
        assert distance(seen, PALETTE[result.ids]) < 4
        assert [list(o) for o in line["objects"]] == [
            ["id", "bbox", "area", "score", "segmentation"]
        ] * 2
        for found in line["objects"]:
            np.testing.assert_array_equal(decoded(found["segmentation"]), result.ids == found["id"])
    cleaned = uvos(*command, "-o", "-", "--min-area", 30).splitlines()
    assert [len(json.loads(line)["objects"]) for line in cleaned] == [1] * 4


def test_lines_name_their_files_as_text(uvos, stand_in):
    for name in "a/007", "a/008", 'b/"é"':
        save(Path(f"{name}.png"), red_squares(1)[0])
    lines = map(json.loads, uvos("segment", "a", "b", "-o", "-").splitlines())
    assert [f"{line['input']}/{line['frame']}" for line in lines] == ["a/007", "a/008", 'b/"é"']
    assert json.loads(uvos("segment", "a", "-o", "-", "--start", 0.01))["time"] == 0.04


@pytest.mark.parametrize("name", ["out.jsonl", "out.png", "out.jpg"])
def test_a_file_is_replaced_only_on_request_and_if_it_is_unedited(uvos, stand_in, name):
    save(Path("photo.png"), red_squares(1)[0])
    command = "segment", "photo.png", "-o", name
    uvos(*command)
    assert "--overwrite" in uvos(*command, fails=True)
    uvos(*command, "--overwrite", "--min-area", 30)
    Path(name).write_bytes(edited := Path(name).read_bytes() + b"\n")
    for option in "--overwrite", "--resume":
        assert "no result of uvos" in uvos(*command, option, fails=True)
    assert Path(name).read_bytes() == edited


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o x.json", "write x.json/"),
        ("-o x.png", "several frames"),
        ("-o x.jpg --mode cutout", "no alpha"),
        ("-o x.jsonl --mode overlay", "no pictures"),
        ("-o x.jsonl --format jsonl", "name a folder"),
        ("-o - --format mp4", "JSON lines"),
        ("-o - --resume", "not standard output"),
        ("-o x --threshold 128", "between 0 and 1"),
        ("-o x --threshold nan", "between 0 and 1"),
        ("-o x --min-area -1", "whole number"),
        ("-o x --background wall.jpg", "no such file"),
        ("-o x --background #00ff0080", "opaque"),
        ("-o x --background blur --mode mask", "behind a cutout"),
        ("-o wall.png --background wall.png --overwrite", "the input wall.png"),
    ],
)
def test_wrong_outputs_are_explained(uvos, stand_in, options, cause):
    for name in "in/0.png", "in/1.png", "wall.png":
        save(Path(name), red_squares(1)[0])
    assert cause in uvos("segment", "in", *options.split(), fails=True)
    assert sorted(path.name for path in Path().iterdir()) == ["in", "wall.png"]


@pytest.mark.parametrize("name", ["run.v2/", "run-0.5"])
def test_a_folders_name_can_have_a_dot(uvos, stand_in, name):
    save(Path("photo.png"), red_squares(1)[0])
    uvos("segment", "photo.png", "-o", name)
    assert Path(name, "photo.png").is_file()


@given(SHAPES, st.sampled_from([(), (3,), (4,)]), st.data())
def test_pillow_reads_our_pngs(tmp_path_factory, shape, channels, data):
    pixels = data.draw(arrays(np.uint8, (*shape, *channels)))[:, ::-1]
    write_png(file := tmp_path_factory.getbasetemp() / "written.png", pixels)
    np.testing.assert_array_equal(load(file), pixels)


@given(st.lists(st.integers(0, 129), max_size=4), st.sampled_from([(), (3,)]))
def test_a_png_has_the_same_bytes_whatever_frames_came_before(tmp_path_factory, rows, channels):
    pixels = np.random.default_rng(0).integers(256, size=(130, 9, *channels), dtype=np.uint8)
    alone, in_clip = (tmp_path_factory.getbasetemp() / name for name in ("alone.png", "clip.png"))
    known = {}
    for row in [0, *rows]:
        pixels[row] += 1
        write_png(alone, pixels)
        write_png(in_clip, pixels, known=known)
        assert in_clip.read_bytes() == alone.read_bytes()
        np.testing.assert_array_equal(load(in_clip), pixels)

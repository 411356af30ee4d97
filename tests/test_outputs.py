"""What `segment`, `eval` and `export` write replaces no file of the user's. No network runs."""

import errno
import json
import os
import zlib
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import uvos_jax
from tests import make_ordinary_inputs as scene
from tests.helpers import load, save
from tests.recording import shown
from uvos_jax.media.png_writer import write_png
from uvos_jax.scoring import Report
from uvos_jax.storage import staged


@pytest.fixture
def segmenter(stand_in):
    """Takes everything for the object."""
    stand_in.judge = lambda _: np.full((2, 2), 9, np.float32)
    for name in "a/0.png", "a/1.png", "b/0.png":
        save(Path(name), scene.SMALL_FRAMES[0])
    return stand_in


def mine(name):
    return lambda: scene.save(Path(name), "mine")


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize("is_repeat", [False, True])
def test_a_file_saved_during_a_run_stays_beside_the_result(uvos, segmenter, is_repeat):
    command = "segment", "a", "b", "-o", "out", "--overwrite"
    if is_repeat:
        uvos(*command)
    segmenter.midway = mine("out/b/notes.txt")
    uvos(*command)
    assert names("out/b") == ["0.png", "notes.txt"]


@pytest.mark.parametrize("is_repeat", [False, True])
@pytest.mark.parametrize(("output", "saved"), [("out", "out/1.png"), ("out.mp4", "out.mp4")])
def test_a_file_saved_in_the_results_place_stays_and_so_does_the_result(
    uvos, segmenter, output, saved, is_repeat
):
    command = "segment", "a", "-o", output, "--overwrite"
    if is_repeat:
        uvos(*command)
    segmenter.midway = mine(saved)
    message = uvos(*command, fails=True)
    assert Path(saved).read_text() == "mine"
    assert f"{saved}: it was saved during the run" in message
    assert len(shown(Path(message.partition("the result is in ")[2].strip()))) == 2


def test_an_export_keeps_what_is_saved_in_its_folder_meanwhile(tmp_path):
    with pytest.raises(FileExistsError, match="export-new"), staged(tmp_path / "export") as draft:
        scene.save(draft / "model.json", "ours")
        scene.save(tmp_path / "export/model.json", "mine")
    assert (tmp_path / "export/model.json").read_text() == "mine"
    assert (tmp_path / "export-new/model.json").read_text() == "ours"


def test_replacing_nested_results_keeps_hidden_files(tmp_path):
    for name in "kept/.notes", "kept/0.png", "gone/0.png":
        scene.save(tmp_path / name, "earlier")
    with staged(tmp_path) as draft:
        scene.save(draft / "kept/1.png", "new")
    assert (names(tmp_path), names(tmp_path / "kept")) == (["kept"], [".notes", "1.png"])


def save_with_mark(path, pixels, mark, **settings):
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", mark)
    Image.fromarray(pixels).save(path, pnginfo=text, **settings)


def remux(source, target, encoder=None, **tags):
    with av.open(source) as old, av.open(target, "w") as new:
        new.metadata.update(old.metadata | tags)
        stream = new.add_stream_from_template(old.streams.video[0])
        stream.metadata.update({"encoder": encoder} if encoder else {})
        for packet in old.demux(video=0):
            if packet.size:
                packet.stream = stream
                new.mux(packet)


def test_an_edited_mask_is_no_longer_ours(uvos, segmenter):
    uvos("segment", "a", "-o", "out")
    with Image.open("out/0.png") as image:
        mark = image.info["Software"]
    for kept_mark in mark, "uvos_jax":
        save_with_mark("out/0.png", scene.SMALL_MASKS[0], kept_mark)
        message = uvos("segment", "a", "-o", "out", "--overwrite", fails=True)
        assert "0.png: this is no result" in message


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_an_edited_video_is_no_longer_ours(uvos, segmenter, suffix):
    ours, copy = f"ours.{suffix}", f"copy.{suffix}"
    uvos("segment", "a", "-o", ours)
    uvos("segment", "a", "-o", ours, "--overwrite")
    for tags in {"title": "mine"}, {"comment": "uvos_jax", "encoder": "Lavc libx264"}:
        remux(ours, copy, **tags)
        assert "no result" in uvos("segment", "a", "-o", copy, "--overwrite", fails=True)


def test_results_of_earlier_versions_can_be_replaced(uvos, segmenter):
    Path("out").mkdir()
    settings = {"compress_level": 1, "compress_type": zlib.Z_RLE}
    save_with_mark("out/7.png", scene.MASKS[0], "uvos_jax", **settings)
    uvos("segment", "a", "-o", "out", "--overwrite")
    assert names("out") == ["0.png", "1.png"]

    uvos("segment", "b", "-o", "new.mp4")
    remux("new.mp4", "v.mp4", comment="uvos_jax")
    assert "--overwrite" in uvos("segment", "a", "-o", "v.mp4", fails=True)
    assert "kept" in uvos("segment", "a", "-o", "v.mp4", "--overwrite")
    assert [len(shown(Path(name))) for name in ("v.mp4", "v-old.mp4")] == [2, 1]


def test_frames_that_link_into_the_output_are_inputs(uvos, segmenter):
    uvos("segment", "a", "-o", "out")
    Path("b/1.png").symlink_to(Path("out/1.png").resolve())
    assert "the input" in uvos("segment", "b", "-o", "out", "--overwrite", fails=True)


@pytest.mark.parametrize("kind", ["masks", "frames", "Depth"])
@pytest.mark.parametrize("option", ["masks", "soft_maps"])
def test_scoring_never_replaces_the_data_set(tmp_path, kind, option):
    for folder in "masks", "frames", "Depth":
        (tmp_path / folder / "clip").mkdir(parents=True)
        write_png(tmp_path / folder / "clip/0.png", scene.MASKS[0])
    (tmp_path / "link").symlink_to(tmp_path / kind)
    for output in kind, f"{kind}/clip", "link":
        with pytest.raises(uvos_jax.InputError, match="would overwrite the input"):
            uvos_jax.evaluate(
                "motion", "folders", tmp_path, overwrite=True, **{option: tmp_path / output}
            )


@pytest.fixture
def score(uvos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene.save_all(Path("truth/clip"), scene.SMALL_MASKS[:3])
    command = "eval", "--masks", "truth", "--dataset", "truth", "--data", "truth", "--json"
    return lambda report, **expected: uvos(*command, report, **expected)


def test_a_full_disk_keeps_the_earlier_report(score, monkeypatch):
    def fill_up(path, text):
        path.write_bytes(text[:9].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    score("a.json")
    score("a.json")
    monkeypatch.setattr(Path, "write_text", fill_up)
    assert score("a.json", fails=True).endswith("/a.json: No space left on device\n")
    assert json.loads(Path("a.json").read_bytes())["mean"]["j"] == 1
    assert names(".") == ["a.json", "truth"]


def test_a_file_saved_in_the_reports_place_stays(score, monkeypatch):
    monkeypatch.setattr(Report, "table", lambda *_: mine("a.json")())
    assert "a-new.json" in score("a.json", fails=True)
    assert Path("a.json").read_text() == "mine"


def test_a_report_can_go_to_a_pipe(score):
    reading, writing = os.pipe()
    score(f"/dev/fd/{writing}")
    os.close(writing)
    with os.fdopen(reading) as pipe:
        assert json.load(pipe)["mean"]["j"] == 1


def test_what_is_transparent_is_no_object(uvos, segmenter):
    alpha = np.tile(np.uint8([0, 100, 200, 255]).repeat(20), (48, 1))
    save(Path("b/0.png"), np.dstack([scene.SMALL_FRAMES[0], alpha]))
    for mode in "mask", "cutout", "overlay":
        uvos("segment", "b", "-o", mode, "--mode", mode)
    np.testing.assert_array_equal(load("mask/0.png") > 0, alpha >= 128)
    np.testing.assert_array_equal(next(uvos_jax.segment(segmenter, "b")), alpha >= 128)
    for mode in "cutout", "overlay":
        np.testing.assert_array_equal(load(f"{mode}/0.png")[..., 3], alpha)
    uvos("segment", "b", "-o", "overlay.mp4", "--mode", "overlay")
    assert shown(Path("overlay.mp4"))[0, :, :16].max() < 16


@pytest.mark.parametrize("option", [("--fps", "0.0001"), ("--start", "1e30"), ("--end", "1e999")])
def test_absurd_times_are_refused(uvos, capsys, option):
    with pytest.raises(SystemExit):
        uvos("segment", "a", "-o", "out", *option)
    assert f"{option[0]}: {option[1]} is" in capsys.readouterr().err

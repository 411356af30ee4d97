"""Every case of make_ordinary_inputs.py gives its expected result."""

import json
import re

import numpy as np
import pytest

from tests import make_ordinary_inputs as scene
from uvos_jax import InputError
from uvos_jax.datasets import open_dataset
from uvos_jax.datasets.cue_files import flow_files
from uvos_jax.media.flow_files import read_flow
from uvos_jax.media.masks import read_mask
from uvos_jax.media.opening import open_footage
from uvos_jax.media.pictures import list_pictures, read_frame

# Words of ours for each cause.
CAUSES = {
    "the file is not a video": "not a video",
    "the picture is truncated or damaged": "truncated or damaged",
    "its size differs from the other frames": "differs from earlier frames",
    "a prediction is missing": "no prediction for frame",
    "a sequence has no predictions": "has no predictions",
    "no frame is left between the ends": "no frame is left between",
    "a listed sequence does not exist": "no such folder",
    "a flow file is missing": "no flow for",
}


@pytest.fixture
def each(ordinary):
    """Checks all cases whose names match, and reports every one that fails."""
    root, cases = ordinary

    def check_all(pattern, check, count):
        chosen = {name: case for name, case in cases.items() if re.fullmatch(pattern, name)}
        assert len(chosen) == count
        failures = []
        for name, case in chosen.items():
            try:
                if case["result"] == "refuse":
                    with pytest.raises(InputError) as refusal:
                        check(root / name, case)
                    for words in (*case["names"], CAUSES.get(case["cause"], case["cause"])):
                        assert words in str(refusal.value)
                else:
                    check(root / name, case)
            except (Exception, pytest.fail.Exception) as error:
                failures.append(f"{name}: {error!r}")
        assert not failures, "\n".join(failures)

    return check_all


def reference(pictures, case):
    step, (height, width) = case.get("step", 1), case["size"]
    return pictures[case["shows"], ::step, ::step][:, :height, :width]


def assert_shows(frames, case):
    expected = reference(scene.FRAMES, case)
    if case.get("grey"):
        expected = np.stack([scene.rgb(scene.grey(frame)) for frame in expected])
    assert (np.shape(frames), frames[0].dtype) == (expected.shape, np.uint8)
    assert np.abs(frames - expected.astype(int)).mean((1, 2, 3)).max() <= case["tolerance"]


def test_videos_and_frame_folders(each):
    def check(path, case):
        assert_shows([frame.pixels for frame in open_footage(path)], case)

    each(r"(videos|frames)/.*", check, 43)


def test_mask_encodings(each):
    def check(path, case):
        masks = [read_mask(file) for file in list_pictures(path).values()]
        np.testing.assert_array_equal(
            [m.foreground for m in masks], reference(scene.MASKS, case) > 0
        )
        assert [np.count_nonzero(m.void) for m in masks] == case.get("void_pixels", [0] * 3)

    each(r"masks/[^/]*", check, 11)


def test_prediction_folders(each, ordinary, uvos, tmp_path):
    def score(path, case, *options):
        words = [
            "eval",
            "--masks",
            path,
            "--dataset",
            "truth",
            "--data",
            ordinary[0] / case["truth"],
        ]
        if case["result"] == "refuse" and not options:
            raise InputError(uvos(*words, fails=True))
        uvos(*words, *options, "--json", tmp_path / "report.json")
        return json.loads((tmp_path / "report.json").read_text())["mean"]

    def check(path, case):
        if "j_all_frames" in case:
            assert score(path, case, "--keep-ends")["j"] == pytest.approx(case["j_all_frames"])
        if path.name == "other_size":
            assert score(path, case, "--resize")["j"] == pytest.approx(case["j"])
        if path.name == "last_frame_missing":
            with pytest.raises(AssertionError, match="no prediction for frame 00003"):
                score(path, case, "--keep-ends")
        mean = score(path, case)
        for key in mean.keys() & case.keys():
            assert mean[key] == pytest.approx(case[key]), key

    each(r"masks/predictions/.*", check, 9)


def test_data_set_layouts(each):
    names = {
        "DAVIS2016": "davis16",
        "DAVIS2017": "davis17",
        "DUTS-TR": "duts",
        "SegTrackv2": "segtrack",
    }

    def check(path, case):
        kind = names.get(path.name, path.name.lower())
        for name, expected in case["sequences"].items():
            split = "TR" if kind == "duts" else expected["split"] or ""
            clips = open_dataset(f"{kind}:{split}", path).clips
            assert clips == open_dataset(f"{kind}:{split}", path.parent).clips or kind == "fbms"
            siblings = [n for n, s in case["sequences"].items() if s["split"] == expected["split"]]
            assert sorted(clip.name for clip in clips) == sorted(siblings)

            (clip,) = (clip for clip in clips if clip.name == name)
            assert list(clip.frames.values()) == [path / file for file in expected["files"]]
            assert_shows([read_frame(file) for file in clip.frames.values()], expected)
            stems, truth = list(clip.frames), reference(scene.MASKS, expected) > 0
            assert clip.annotated == [stems[int(index)] for index in expected["masks"]]
            for index, files in expected["masks"].items():
                assert list(clip.masks[stems[int(index)]]) == [path / file for file in files]
                np.testing.assert_array_equal(
                    clip.truth(stems[int(index)]).foreground, truth[int(index)]
                )

    each(r"layouts/(?!flow_)[^/]*", check, 8)


def test_sequence_lists(each):
    def check(path, case):
        clips = open_dataset(f"davis17:{path.stem}", path.parents[2]).clips
        assert [clip.name for clip in clips] == case["lists"]

    each(r"layouts/.*\.txt", check, 4)


def test_flow_that_users_have(each):
    from uvos_jax.datasets import clip_from_folders

    def check(path, case):
        files = flow_files(clip_from_folders("kite", path / "JPEGImages/kite", [], path, "kite"))
        listed = [path / name for name in case["flow_files"]]
        assert [file for file, _ in files.values()] == [*listed, listed[-1]][:3]
        for t, (file, sign) in enumerate(files.values()):
            flow, labels = sign * read_flow(file), scene.SMALL_LABELS[min(t, len(listed) - 1)]
            actual = np.array([np.median(flow[labels == label], axis=0) for label in range(3)])
            expected = np.array(case["flow_xy_by_label"]) * (-1 if t == 2 else 1)
            if file.suffix == ".flo":
                np.testing.assert_array_equal(actual, expected)
            else:  # pictures keep no scale, and JPEG smears small objects' colours
                np.testing.assert_allclose(actual / np.abs(actual).max(), expected / 2, atol=0.15)

    each(r"layouts/flow_.*", check, 5)


def test_no_case_is_left_out(ordinary):
    assert len(ordinary[1]) == 43 + 11 + 9 + 8 + 4 + 5

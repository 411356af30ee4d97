"""`uvos segment` and `uvos_jax.segment`."""

import errno
import itertools
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

import uvos_jax
from tests import make_ordinary_inputs as scene
from tests.helpers import load, save, tiny_model
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.inference import Segmenter, rendering, writing
from uvos_jax.inference.network_stage import jitted_logits
from uvos_jax.inference.record import Record
from uvos_jax.media.opening import open_footage
from uvos_jax.metrics import region_similarity
from uvos_jax.weights import export_model

FRAMES, TRUTH, _ = map(np.array, zip(*generate_clip(100, 3, 270, 480), strict=True))


@pytest.fixture(scope="module")
def shipped():
    return uvos_jax.load("motion")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    export_model(tiny_model(depth=False), folder)
    return folder


@pytest.fixture
def clip(ordinary, tmp_path):
    return shutil.copy(ordinary[0] / "videos/with_audio.mp4", tmp_path / "clip.mp4")


def masks_of(segmenter, frames):
    return list(uvos_jax.segment(segmenter, frames))


def agreement(masks, others):
    return min(map(region_similarity, masks, others, strict=True))


def test_the_shipped_weights_find_the_moving_object(uvos, tmp_path):
    for name, frame in zip(("a1", "a2", "a10"), FRAMES, strict=True):
        save(tmp_path / f"in/{name}.png", frame)
    uvos("segment", tmp_path / "in", "-o", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "a1.png",
        "a10.png",
        "a2.png",
    ]
    masks = [load(tmp_path / f"out/{name}.png") for name in ("a1", "a2", "a10")]
    assert set(np.unique(masks)) == {0, 255}
    assert agreement(masks, TRUTH) > 0.9


@pytest.mark.parametrize("size", [(3840, 2160), (160, 90)])
def test_other_scales_agree(shipped, size):
    masks = masks_of(
        shipped, [cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in FRAMES]
    )
    assert masks[0].shape == size[::-1]
    assert agreement([cv2.resize(m.astype(np.uint8), (480, 270)) for m in masks], TRUTH) > 0.85


def test_portrait_agrees(shipped):
    assert (
        agreement(np.rot90(masks_of(shipped, np.rot90(FRAMES, axes=(1, 2))), -1, (1, 2)), TRUTH)
        > 0.9
    )


def test_a_cut_changes_neither_shot(shipped):
    other = [frame for frame, _, _ in generate_clip(101, 2, 270, 480)]
    apart = masks_of(shipped, FRAMES[:2]) + masks_of(shipped, other)
    np.testing.assert_array_equal(masks_of(shipped, [*FRAMES[:2], *other]), apart)


def test_sensor_noise_in_a_static_scene_is_not_taken_for_motion(tiny):
    noisy = (FRAMES[0] + np.random.default_rng(0).normal(0, 2, FRAMES.shape)).clip(0, 255)
    segmenter, frames = uvos_jax.load(tiny), noisy.astype(np.uint8)
    alone = list(uvos_jax.segment(segmenter, frames[:1], soft=True)) * len(frames)
    np.testing.assert_array_equal(list(uvos_jax.segment(segmenter, frames, soft=True)), alone)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (700, 3)])
def test_extreme_shapes_work(tiny, shape):
    frames = [cv2.resize(frame, shape[::-1]) for frame in FRAMES]
    assert np.shape(masks_of(uvos_jax.load(tiny), frames)) == (3, *shape)


def test_an_endless_camera_is_read_lazily_and_may_reuse_its_buffer(tiny):
    segmenter, buffer, taken = (
        uvos_jax.load(tiny),
        np.empty_like(scene.FRAMES[0]),
        itertools.count(),
    )

    def camera():
        for t in taken:
            buffer[:] = scene.FRAMES[t % 11]
            yield buffer

    maps = list(itertools.islice(uvos_jax.segment(segmenter, camera(), soft=True), 5))
    assert next(taken) < 50
    np.testing.assert_array_equal(
        maps, list(uvos_jax.segment(segmenter, scene.FRAMES, soft=True))[:5]
    )


def test_a_short_last_batch_compiles_nothing_and_changes_nothing():
    model = tiny_model(depth=False)
    segmenter = Segmenter(model, batch_size=4)
    before = jitted_logits(segmenter.model.network)._cache_size()
    batched = list(uvos_jax.segment(segmenter, scene.FRAMES, soft=True))
    assert jitted_logits(segmenter.model.network)._cache_size() == before + 1
    single = list(uvos_jax.segment(Segmenter(model, batch_size=1), scene.FRAMES, soft=True))
    np.testing.assert_allclose(batched, single, atol=1)


def test_flip_averaging_is_symmetric(tiny):
    network = uvos_jax.load(tiny, flip=True).network
    flow = np.random.default_rng(0).normal(size=(32, 64, 2))

    def logits(frame, flow):
        return next(network([Record(None, frame, None, flow=flow.astype("f4"))])).logits

    frame = scene.FRAMES[0, :32, :64]
    mirrored = logits(frame[:, ::-1], flow[:, ::-1] * (-1, 1))
    np.testing.assert_allclose(mirrored[:, ::-1], logits(frame, flow), atol=1e-4)


def test_wrong_arrays_are_refused(tiny):
    for frames, cause in (
        ([FRAMES[0] / 255], "uint8 RGB"),
        ([FRAMES[0], FRAMES[1, 1:]], "frame 1: its size"),
    ):
        with pytest.raises(uvos_jax.InputError, match=cause):
            masks_of(uvos_jax.load(tiny), frames)


def test_the_modes_show_one_result(uvos, tiny, clip, tmp_path):
    pictures = {}
    for mode in rendering.MODES:
        uvos(
            "segment",
            clip,
            "--weights",
            tiny,
            "--mode",
            mode,
            "-o",
            tmp_path / mode,
            "--start",
            "0:00.08",
        )
        assert len(list((tmp_path / mode).iterdir())) == 6
        pictures[mode] = load(tmp_path / mode / "00000.png")
    frame, mask = list(open_footage(clip))[2].pixels, pictures["mask"] > 0
    assert 0 < mask.mean() < 1
    np.testing.assert_array_equal(pictures["soft"] >= 128, mask)
    np.testing.assert_array_equal(pictures["objects"] > 0, mask)
    assert region_similarity(pictures["cutout"][..., 3] >= 128, mask) > 0.8
    np.testing.assert_array_equal((pictures["overlay"] != frame).any(-1), mask)


def test_several_inputs_get_a_result_each(uvos, tiny, clip, ordinary, tmp_path):
    uvos(
        "segment",
        clip,
        ordinary[0] / "frames/unpadded",
        "--weights",
        tiny,
        "-o",
        tmp_path / "out",
        "--format",
        "mp4",
    )
    lengths = {path.name: len(list(open_footage(path))) for path in (tmp_path / "out").iterdir()}
    assert lengths == {"clip.mp4": 8, "unpadded.mp4": 11}
    one = ["segment", clip, "--weights", tiny, "-o", tmp_path / "out", "--overwrite"]
    assert "no result of uvos for" in uvos(*one, fails=True)  # the others' results stay
    assert "another result" in uvos("segment", clip, clip, "-o", tmp_path / "twice", fails=True)


@pytest.mark.parametrize("name", ["masks", "matte.mp4", "matte.webm"])
def test_a_result_is_replaced_only_on_request_and_whole(uvos, tiny, clip, tmp_path, name):
    command = ["segment", clip, "--weights", tiny, "-o", tmp_path / name]
    uvos(*command)
    assert "--overwrite" in uvos(*command, "--end", 0.1, fails=True)
    assert len(list(open_footage(tmp_path / name))) == 8
    uvos(*command, "--end", 0.1, "--overwrite")
    assert len(list(open_footage(tmp_path / name))) == 3


def test_inputs_and_other_files_are_never_replaced(uvos, clip, tmp_path):
    save(tmp_path / "photos/00000.png", FRAMES[0])
    shutil.copy(clip, tmp_path / "holiday.mp4")
    (tmp_path / "link.mp4").symlink_to(clip)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for source, output, cause in [
        (clip, clip, "the input"),
        (clip, tmp_path / "link.mp4", "the input"),
        (clip, tmp_path, "the input"),
        (tmp_path / "photos", tmp_path / "photos", "the input"),
        (clip, tmp_path / "photos", "no result of uvos"),
        (clip, tmp_path / "holiday.mp4", "no result of uvos"),
    ]:
        assert cause in uvos("segment", source, "-o", output, "--overwrite", fails=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("name", ["masks", "matte.mp4"])
def test_a_failed_run_leaves_nothing_and_keeps_the_old_result(uvos, tiny, ordinary, tmp_path, name):
    good, bad = ordinary[0] / "frames/reference", ordinary[0] / "frames/one_corrupt"
    options = ["--weights", tiny, "-o", tmp_path / name, "--overwrite"]
    assert "00004.jpg" in uvos("segment", bad, *options, fails=True)
    assert not list(tmp_path.iterdir())
    uvos("segment", good, *options)
    before = sorted(tmp_path.rglob("*"))
    uvos("segment", bad, *options, fails=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_full_disk_is_a_clear_error(uvos, tiny, clip, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writing, "write_png", full)
    message = uvos("segment", clip, "--weights", tiny, "-o", tmp_path / "out", fails=True)
    assert message == f"uvos: {tmp_path / 'out'}: No space left on device\n"
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "a.mp4", "--mode", "cutout"], "no alpha"),
        (["-o", "a.avi"], ".mp4, .mov"),
        (["-o", "a", "--start", "2", "--end", "1"], "before the end"),
        (["-o", "a", "--weights", "nothing"], "shipped name: mixed, motion"),
        (["-o", "a", "--flow", "raft"], "--raft-weights"),
    ],
)
def test_wrong_options_are_explained(uvos, clip, monkeypatch, options, cause):
    monkeypatch.chdir(clip.parent)
    assert cause in uvos("segment", clip, *options, fails=True)


def test_help_and_scoring_do_not_import_jax_and_importing_changes_no_setting(ordinary):
    masks = ordinary[0] / "masks/predictions"
    program = f"""
import contextlib, sys, uvos_jax, uvos_jax.metrics
from uvos_jax.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
truth = ["--dataset", "truth", "--data", r"{masks}/truth"]
assert main(["eval", "--masks", r"{masks}/soft", *truth]) == 0
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
uvos_jax.load, uvos_jax.train
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)

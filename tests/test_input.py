"""Sample order, augmentation, cues and their cache, `uvos prepare` and TFDS."""

import dataclasses
import shutil

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers import assert_trees_close, load, save, tiny_arguments, tiny_config
from uvos_jax import InputError
from uvos_jax.cues.cache import CueCache
from uvos_jax.cues.flow import Dis
from uvos_jax.cues.flow_picture import flow_picture
from uvos_jax.cues.pairing import with_partners
from uvos_jax.cues.stills import second_frame
from uvos_jax.datasets import open_dataset
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.media.flow_files import STEPS_PER_TURN, WHEEL_COLOURS, WHEEL_STEPS, read_flow
from uvos_jax.media.masks import read_mask
from uvos_jax.media.pictures import in_memory
from uvos_jax.training import Stage
from uvos_jax.training.input.augmentation import GEOMETRY_ONLY, Augmentation, Sample, augment
from uvos_jax.training.input.order import plan_order
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.weights import Preprocessing

augment_once = jax.jit(augment, static_argnums=0)
GEOMETRY = Augmentation(**GEOMETRY_ONLY | {"frame_zoom": (0.7, 1.6)})


def disc_sample(seed, x=48, aspect=1.0, is_still=False):
    """A bright, near disc that moves 6 px to the right."""
    disc = np.hypot(*np.mgrid[-32:32, -x : 96 - x]) < 10
    picture = (disc[..., None] * np.array([200, 200, 200, 255])).astype(np.uint8)
    flow = np.zeros((32, 48, 2), np.float16) + np.float16([3, 0])
    other = np.zeros_like(picture)
    return Sample(
        picture,
        np.float32(aspect),
        flow,
        picture[..., 3],
        np.bool_(is_still),
        other,
        np.float32(1),
        np.uint32(seed),
        np.False_,
    )


def centre(weights):
    return (
        np.array([(weights * axis).sum() for axis in np.indices(weights.shape)[::-1]])
        / weights.sum()
    )


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.6, 1.0, 1.3]))
def test_flow_depth_and_truth_move_with_the_picture(seed, aspect):
    now, later = (augment_once(GEOMETRY, disc_sample(seed, x, aspect)) for x in (45, 51))
    # A shrunken hard-edged disc aliases, which moves its centre by a fraction of a pixel.
    np.testing.assert_allclose(now.flow[32, 48], centre(later.truth) - centre(now.truth), atol=0.3)
    np.testing.assert_allclose(now.depth / 255, now.truth, atol=1e-5)
    np.testing.assert_array_equal(now.frame[..., 0] > 150, now.truth > 0.75)


def test_a_still_keeps_its_shape():
    truth = augment_once(
        dataclasses.replace(GEOMETRY, rotation=0), disc_sample(1, aspect=0.5, is_still=True)
    ).truth
    assert truth.max(0).sum() / truth.max(1).sum() == pytest.approx(0.5, abs=0.06)


def test_a_pasted_object_is_background_and_moves_with_it():
    plain = disc_sample(3)
    plain = plain._replace(
        flow=plain.flow + 2 * (plain.picture[::2, ::2, 3:] > 0).astype(np.float16)
    )
    red = plain._replace(decoy=np.full_like(plain.picture, (255, 0, 0, 255)))
    without, pasted = augment_once(GEOMETRY, plain), augment_once(GEOMETRY, red)
    covered = np.asarray(pasted.frame[..., 0] - pasted.frame[..., 1] > 254)
    assert covered.sum() > 100
    np.testing.assert_array_equal(pasted.truth, without.truth)
    assert pasted.truth[covered].max() < 0.01
    np.testing.assert_allclose(pasted.flow[covered] - pasted.flow[0, 0], 0, atol=0.05)


def test_the_chances_of_blank_and_centred_cues():
    def shares(settings, is_still):
        samples = jax.tree.map(lambda x: np.stack([x] * 400), disc_sample(0, is_still=is_still))
        samples = samples._replace(seed=np.arange(400, dtype=np.uint32))
        _, flow, depth, _ = jax.jit(jax.vmap(lambda sample: augment(settings, sample)))(samples)
        return np.mean(np.abs(flow).max((1, 2, 3)) < 1e-3), np.mean(depth.max((1, 2)) == 0)

    assert shares(Augmentation(centre_flow=0), False) == pytest.approx((0.1, 0.15), abs=0.05)
    assert shares(Augmentation(), True)[0] == pytest.approx(0.3 + 0.7 * 0.5, abs=0.06)


def test_each_batch_has_its_stages_mix_and_each_pass_sees_everything_once():
    config = tiny_config("motion.py", "batch_size=16")
    legs, order = plan_order(config, {"davis16": [False] * 25, "duts": [True] * 44}, 10)
    keys, lengths = [key[:2] for key in order], [len(leg.positions) / 16 for leg in legs]
    stills = [
        sum(name == "duts" for name, _ in keys[16 * step : 16 * step + 16]) for step in range(10)
    ]
    assert (lengths, stills) == ([8, 2], [11] * 8 + [4] * 2)
    first, second = np.reshape([index for name, index in keys if name == "duts"][:88], (2, 44))
    assert sorted(first) == sorted(second) == list(range(44)) and list(first) != list(second)

    config.stages = (Stage(epochs=1, datasets=("davis16",), max_examples=5),)
    assert {key.place for key in plan_order(config, {"davis16": [False] * 25}, None)[1]} == {
        0,
        5,
        10,
        15,
        20,
    }


def test_tfds_gives_the_batches_of_the_folders(data, tmp_path, monkeypatch):
    pytest.importorskip("tensorflow_datasets")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    batches = []
    for names in "davis16,duts", "tfds:uvos/davis16,tfds:uvos/duts":
        monkeypatch.setenv("UVOS_CACHE", str(tmp_path / f"cache{len(batches)}"))
        batches.append(
            list(
                Pipeline(
                    tiny_config("mixed.py:whole", "steps=5", f"datasets={names}"), data
                ).batches()
            )
        )
    assert_trees_close(*batches, 0)
    assert batches[0][0].depth.any() and batches[0][0].flow.any()
    with pytest.raises(InputError, match="tfds:uvos/davis16:nothing"):
        Pipeline(tiny_config("mixed.py:whole", "datasets=tfds:uvos/davis16:nothing"), data)


def test_any_tfds_source_of_pictures_and_masks_trains_as_stills(monkeypatch):
    frame, mask, _ = next(generate_clip(0, 1, 32, 64))
    records = [{"image": frame, "segmentation_mask": mask[..., None] // 255}]
    monkeypatch.setattr("uvos_jax.training.input.tfds_source._open_source", lambda *_: records)
    batch = next(Pipeline(tiny_config("mixed.py:whole", "datasets=tfds:pets")).batches())
    np.testing.assert_array_equal(batch.picture[0, 0], np.dstack([frame, mask]))
    assert batch.is_still.all()


def test_flow_files_take_the_estimators_place(data, tmp_path, empty_cache):
    root = shutil.copytree(data / "DAVIS2016", tmp_path / "davis")
    config = tiny_config("mixed.py:whole", "datasets=davis16", "flow=files", "batch_size=10")
    with pytest.raises(InputError, match=r"JPEGFlows.*--config\.flow=dis"):
        Pipeline(config, root)
    content = (
        b"PIEH" + np.int32([96, 48]).tobytes() + np.full((48, 96, 2), (6, 3), np.float32).tobytes()
    )
    for clip in "clip0", "clip1":
        (root / "flow/480p" / clip).mkdir(parents=True)
        for t in range(4):
            (root / f"flow/480p/{clip}/{t:05d}.flo").write_bytes(content)
    flows = next(Pipeline(config, root).batches()).flow[0, :, 0, 0].tolist()
    assert sorted(flows) == [[-2, -1]] * 2 + [[2, 1]] * 8
    assert next(Pipeline(config, root).fill_caches()).startswith("cues: 0 computed")


def test_prepare_caches_only_what_is_used_and_missing(uvos, data, empty_cache):
    command = ["prepare", *tiny_arguments("mixed.py:whole"), "--data", data]
    assert "cues: 8 computed" in uvos(*command)
    assert "cues: 0 computed" in uvos(*command)
    next(empty_cache.rglob("*.npy")).unlink()
    assert "cues: 1 computed" in uvos(*command)


def test_prepare_names_everything_that_is_wrong_at_once(uvos, data, tmp_path):
    root = shutil.copytree(data / "DAVIS2016", tmp_path / "DAVIS")
    (root / "JPEGImages/480p/clip0/00001.jpg").write_bytes(b"")
    (root / "Annotations/480p/clip0/00002.png").unlink()
    (root / "Depth/480p/clip1/00003.png").unlink()
    save(root / "Annotations/480p/clip2/00004.png", np.zeros((5, 5), np.uint8))
    message = uvos("prepare", *tiny_arguments("mixed.py:whole"), "--data", tmp_path, fails=True)
    for words in (
        "00001.jpg: the file is empty",
        "no mask for frame 00002",
        "no depth for 00003",
        "00004.png: its size",
        "duts is not in",
    ):
        assert words in message


def test_the_cache_follows_the_bytes_of_its_sources(tmp_path, empty_cache):
    computed, file = [], tmp_path / "frame.png"
    cache = CueCache(
        "test", lambda f: [f], lambda files: computed.extend(files) or map(load, files)
    )
    for level, count in (1, 1), (1, 1), (2, 2):
        save(file, np.full((2, 2), level, np.uint8))
        assert (cache([file, file])[1][0, 0], len(computed)) == (level, count)
    cache.path(file).write_bytes(b"\x93NUM")
    assert cache([file])[0][0, 0] == 2


def test_a_still_gets_flow_that_sets_its_object_apart():
    frame, mask, _ = next(generate_clip(5))
    gaps = []
    for seed in range(5):
        flow = Dis()([(frame, second_frame(frame, mask, np.random.default_rng(seed)))])[0]
        gaps.append(np.linalg.norm(np.median(flow[mask > 0], 0) - np.median(flow[mask == 0], 0)))
    assert 2 < np.median(gaps) < 20


def test_partners():
    pairs = [" ".join(map("".join, with_partners(text))) for text in ("", "a", "abc")]
    assert pairs == ["", "aa", "ab bc cb"]


@given(st.integers(0, 2**16))
def test_reading_a_flow_picture_undoes_drawing_it(seed):
    flow = np.random.default_rng(seed).normal(0, 5, (8, 20, 2)).astype(np.float32)
    picture = np.round(255 * np.asarray(flow_picture(flow))).astype(np.uint8)
    expected = flow / np.linalg.norm(flow, axis=-1).max()
    np.testing.assert_allclose(read_flow(in_memory("a.png", picture)), expected, atol=0.015)


@given(st.integers(0, 2**16))
def test_a_flow_picture_has_the_hue_of_the_exact_angle(seed):
    flow = np.random.default_rng(seed).normal(0, 5, (8, 20, 2)).astype(np.float32)
    flow[:4, :4] = np.dstack(np.meshgrid(*[[-3, -0.0, 0.0, 3]] * 2))  # the wheel has a seam
    steps = (np.arctan2(-flow[..., 1], -flow[..., 0]) / np.pi + 1) * STEPS_PER_TURN / 2
    hue = np.dstack([np.interp(steps, WHEEL_STEPS, part) for part in np.transpose(WHEEL_COLOURS)])
    length = np.linalg.norm(flow, axis=-1, keepdims=True)
    np.testing.assert_allclose(flow_picture(flow), 1 - length / length.max() * (1 - hue), atol=5e-6)


def test_small_flow_stays_pale():
    assert flow_picture(np.full((2, 2, 2), 0.01, np.float32)).min() > 0.98


@given(st.integers(1, 8192), st.integers(1, 8192))
def test_any_frame_gets_about_the_trained_area_in_its_own_shape(height, width):
    rows, columns = Preprocessing().size_for(height, width)
    assert rows % 32 == columns % 32 == 0
    assert rows * columns == pytest.approx(384 * 672, rel=0.05)
    assert Preprocessing().size_for(width, height) == (columns, rows) or height == width
    if 1 / 3 < height / width < 3:
        assert rows / columns == pytest.approx(height / width, rel=0.13)


def test_a_faint_soft_map_is_not_taken_for_object_ids(tmp_path):
    save(tmp_path / "0.png", np.uint8([[0, 1]]))
    save(tmp_path / "1.png", np.uint8([[0, 200]]))
    assert not read_mask(tmp_path / "0.png").foreground.any()


@pytest.mark.parametrize("palette", [[128, 0, 0, 0, 0, 0], [255, 255, 255, 0, 0, 0]])
def test_a_reordered_palette_keeps_black_as_background(tmp_path, palette):
    image = Image.fromarray(np.uint8([[0, 1, 1]]))
    image.putpalette(palette)
    image.save(tmp_path / "0.png")
    assert read_mask(tmp_path / "0.png").foreground.tolist() == [[True, False, False]]


@pytest.mark.parametrize("inner", ["", "a clip/"])
def test_ones_own_folders_pair_by_name(tmp_path, inner):
    for name in "1", "2", "10":
        save(tmp_path / f"frames/{inner}{name}.jpg", np.zeros((4, 4, 3), np.uint8))
    save(tmp_path / f"masks/{inner}10.png", np.zeros((4, 4), np.uint8))
    (clip,) = open_dataset("folders", tmp_path).clips
    assert (list(clip.frames), clip.annotated) == (["1", "2", "10"], ["10"])
    save(tmp_path / f"masks/{inner}02.png", np.zeros((4, 4), np.uint8))
    with pytest.raises(InputError, match=r"02\.png: no frame of this name"):
        open_dataset("folders", tmp_path)


@pytest.mark.parametrize("share", [0, 0.9])
def test_a_truncated_fbms_definition_is_refused(ordinary, tmp_path, share):
    root = shutil.copytree(ordinary[0] / "layouts/FBMS", tmp_path / "FBMS")
    file = root / "Testset/kite01/GroundTruth/kite01Def.dat"
    file.write_text(file.read_text()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match=r"kite01Def\.dat: the list of labels is truncated"):
        open_dataset("fbms", root)


def test_the_real_fbms_sequence_scores_one_against_its_own_truth(real, uvos, tmp_path):
    (clip,) = (c for c in open_dataset("fbms", real("FBMS")).clips if c.name == "camel01")
    for label in (real("FBMS") / "Testset/camel01/GroundTruth").glob("*[0-9]_gt.ppm"):
        save(
            tmp_path / f"camel01/{label.stem.removesuffix('_gt')}.png", (load(label) < 255).any(-1)
        )
    assert len(clip.annotated) == 6 and 0.02 < clip.truth(clip.annotated[0]).foreground.mean() < 0.5
    mean = uvos(
        "eval", "--masks", tmp_path, "--dataset", "fbms", "--data", real("FBMS")
    ).splitlines()[-1]
    assert mean.split()[:4] == ["mean", "100.0", "100.0", "100.0"]

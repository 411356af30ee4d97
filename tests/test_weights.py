"""Stored weights: old ones keep opening, bad ones are explained, and none runs code."""

import functools
import json
import shutil

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import load_file, save_file

import uvos_jax
from benchmarks.baselines.names import export_tensors
from tests import make_ordinary_inputs as scene
from tests.helpers import (
    ROOT,
    assert_trees_close,
    load,
    random_variables,
    saved,
    tiny_config,
    tiny_model,
)
from uvos_jax import InputError, nn
from uvos_jax.cues.depth import Midas
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.metrics import region_similarity
from uvos_jax.models import MixedTransformer, MotionGuidedNet
from uvos_jax.models.dpt import Dpt
from uvos_jax.models.raft import Raft
from uvos_jax.training import load_config
from uvos_jax.training.config import network_of
from uvos_jax.weights import Model, Preprocessing, estimators, export_model, names, read_model
from uvos_jax.weights.backbones import starting_variables
from uvos_jax.weights.description import describe
from uvos_jax.weights.migration import with_present_names
from uvos_jax.weights.store import SHIPPED

STORED = ROOT / "tests/stored/format1"
COMPACT = ROOT / "tests/stored/format2"
LOW_RANK = ROOT / "tests/stored/low_rank"
PICTURES = np.sin(np.arange(3 * 32 * 64 * 3, dtype=np.float32) ** 0.5).reshape(3, 1, 32, 64, 3)


@pytest.fixture
def export(tmp_path):
    export_model(tiny_model(depth=False), tmp_path / "export")
    return tmp_path / "export"


def edit(folder, change):
    description = json.loads((folder / "model.json").read_text())
    change(description)
    (folder / "model.json").write_text(json.dumps(description))


@pytest.mark.parametrize("name", ["run", "run/best", "export"])
def test_format_1_gives_the_logits_that_it_gave_when_stored(name):
    """Never make these files again: add a folder for a new format instead."""
    network, variables, preprocessing = read_model(STORED / name)
    assert preprocessing == Preprocessing(
        (32, 64), "dis", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    )
    np.testing.assert_allclose(
        jax.jit(network.apply)(variables, *PICTURES), np.load(STORED / "logits.npy"), atol=1e-4
    )


def test_a_format_1_run_resumes(data, tmp_path, capsys):
    workdir = shutil.copytree(STORED / "run", tmp_path / "run")
    with pytest.raises(InputError, match=r"teacher_weight was 1\.0"):  # a setting that it lacks
        uvos_jax.train(load_config(STORED / "config.py", ["teacher_weight=2"]), workdir, data)
    uvos_jax.train(load_config(STORED / "config.py"), workdir, data)
    assert "from step 2 to 3" in capsys.readouterr().out
    assert (workdir / "checkpoints/3").exists()


def test_a_low_rank_run_with_moments_for_its_frozen_kernels_resumes_as_it_did(data, tmp_path):
    """Release 0.3.0 stored both steps. It is float32's rounding that the tolerance allows for."""
    workdir = shutil.copytree(LOW_RANK / "run", tmp_path / "run")
    expected = with_present_names(saved(workdir, 3))
    shutil.rmtree(workdir / "checkpoints/3")
    uvos_jax.train(load_config(LOW_RANK / "config.py"), workdir, data)
    resumed = saved(workdir, 3)
    assert "kernel" in expected["moments"]["first"]["encoder_0"]["mlp_in"]
    assert "kernel" not in resumed["moments"]["first"]["encoder_0"]["mlp_in"]
    kernels = (
        {
            k: v
            for k, v in flatten_dict(run["variables"], sep="/").items()
            if not k.endswith("qkv/bias")
        }
        for run in (resumed, expected)
    )  # a key's bias has no gradient but rounding, which Adam magnifies
    assert_trees_close(*kernels, 2e-5)


def test_format_2_gives_the_logits_that_it_gave_when_stored(monkeypatch):
    """The backbone's file is a small stand-in with random values."""
    hub = {("facebook/dinov2-small", "model.safetensors"): COMPACT / "backbone.safetensors"}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *file: hub[file])
    network, variables, _ = read_model(COMPACT / "export")
    logits = jax.jit(network.apply)(variables, *PICTURES[:2])
    np.testing.assert_allclose(logits, np.load(COMPACT / "logits.npy"), atol=1e-4)


def test_a_compact_motion_network_keeps_its_frozen_stages(tmp_path):
    model = tiny_model(MotionGuidedNet, frozen_stages=1)
    export_model(model, tmp_path / "export", compact=True)
    assert_trees_close(read_model(tmp_path / "export").variables, model.variables, 2e-3)


def test_compact_weights_take_their_backbone_in_half_precision_but_no_other(tmp_path):
    tensors = load_file(COMPACT / "backbone.safetensors")
    save_file({k: v.astype(np.float16) for k, v in tensors.items()}, tmp_path / "half")
    save_file({k: v * 1.01 for k, v in tensors.items()}, tmp_path / "other")
    models = (
        read_model(COMPACT / "export", None, f)
        for f in (tmp_path / "half", COMPACT / "backbone.safetensors")
    )
    assert_trees_close(*(model.variables for model in models), 1e-3)
    with pytest.raises(InputError, match="other: this is not the facebook/dinov2-small"):
        read_model(COMPACT / "export", None, tmp_path / "other")


def test_a_missing_part_is_refused_by_name(tmp_path):
    shutil.copytree(
        COMPACT / "export", tmp_path / "a", ignore=shutil.ignore_patterns("model-00002*")
    )
    with pytest.raises(InputError, match=r"model-00002-of.*no such file"):
        read_model(tmp_path / "a")


def test_the_light_mixed_transformer_is_under_25_mb_in_files_under_16_mib(tmp_path, monkeypatch):
    network = network_of(load_config(ROOT / "configs/mixed.py:light"))
    variables = random_variables(network)
    backbone = {path: x.copy() for path, x in flatten_dict(variables, sep="/").items()}
    monkeypatch.setattr("uvos_jax.weights.compact.backbone_tensors", lambda *_: backbone)
    variables["params"]["encoder_3"]["attention"]["out"]["kernel"] += 0.01  # so it must be stored
    export_model(
        Model(network, variables, Preprocessing()), tmp_path, compact=True, backbone_weights="-"
    )
    sizes = [file.stat().st_size for file in tmp_path.iterdir()]
    assert sum(sizes) < 25e6 and max(sizes) < 16 * 2**20
    assert_trees_close(read_model(tmp_path, None, "-").variables, variables, 1e-3)


def test_the_included_mixed_is_its_configs_network_and_fetches_only_dinov2(monkeypatch):
    def download(*file):
        fetched.append(file)
        raise OSError("no network")

    fetched, config = [], load_config(ROOT / "configs/mixed.py")
    stored = json.loads((SHIPPED["mixed"] / "model.json").read_text())
    assert stored["options"] == describe(network_of(config), Preprocessing())["options"]
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(InputError, match=r"no network.*--backbone-weights"):
        uvos_jax.load("mixed")
    assert fetched == [("facebook/dinov2-small", "model.safetensors")]


def test_the_included_mixed_finds_a_moving_object():
    if not isinstance(
        file := try_to_load_from_cache("facebook/dinov2-small", "model.safetensors"), str
    ):
        pytest.skip("needs facebook/dinov2-small in the Hugging Face cache")
    frames, truths, _ = zip(*generate_clip(100, 2, 384, 672), strict=True)
    masks = uvos_jax.segment(uvos_jax.load("mixed", backbone_weights=file), frames)
    assert min(map(region_similarity, masks, (truth > 0 for truth in truths), strict=True)) > 0.8


def test_an_export_keeps_options_and_preprocessing_but_not_the_machines(tmp_path):
    options = {"guidance": nn.CoAttention, "window": 5}
    model = tiny_model(MotionGuidedNet, **options, implementation="hopper", remat=True)
    model = model._replace(preprocessing=Preprocessing((64, 96), "raft"))
    export_model(model, tmp_path)
    network, variables, preprocessing = read_model(tmp_path)
    assert (network, preprocessing) == (
        model.network.clone(implementation=None, remat=False),
        model.preprocessing,
    )
    assert_trees_close(variables, model.variables, 0)
    with pytest.raises(InputError, match="exists already"):
        export_model(model, tmp_path)


def test_a_block_of_ones_own_loads_only_with_its_config(tmp_path):
    class Mine(nn.MixedAttention):
        pass

    config = tiny_config("mixed.py:whole")
    config.model.attention = functools.partial(Mine, mixing=False)
    export_model(tiny_model(attention=config.model.attention), tmp_path)
    for wrong in None, tiny_config("mixed.py:whole"):
        with pytest.raises(InputError, match=r"attention is your own code.*Mine"):
            read_model(tmp_path, wrong)
    assert read_model(tmp_path, config).network.attention is config.model.attention


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.update(format=3), "format 3.*upgrade"),
        (lambda d: d.update(network={"class": "os.system"}), "no description"),
        (lambda d: d.update(format=2), "no description"),
        (lambda d: d.pop("options"), "no description"),
        (lambda d: d["options"].update(layers=2), "encoder_1.* stored None"),
        (lambda d: d["options"].update(layers=10**6), "export: .*\n.*layers is from 1 to 128"),
        (lambda d: d["options"].update(heads=0), "multiple of 4 and of heads"),
        (lambda d: d["preprocessing"].update(size=[10**6, 32]), "sides are from 1 to 8192"),
        (lambda d: d["preprocessing"].update(std=[0, 1, 1]), "deviations above 0"),
    ],
)
def test_a_wrong_description_is_refused(export, change, cause):
    edit(export, change)
    with pytest.raises(InputError, match=cause):
        read_model(export)


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_truncated_export_is_refused_by_name(export, name):
    (export / name).write_bytes((export / name).read_bytes()[:300])
    with pytest.raises(InputError, match=name):
        read_model(export)


def test_weights_that_are_not_finite_are_refused(tmp_path):
    model = tiny_model()
    model.variables["params"]["merge"]["bias"][3] = np.nan
    export_model(model, tmp_path)
    with pytest.raises(InputError, match="not finite:\n  params/merge/bias"):
        read_model(tmp_path)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    shutil.copytree(STORED / "run", tmp_path / "run", ignore=shutil.ignore_patterns("ocdbt.*"))
    with pytest.raises(InputError, match="checkpoints/2: the checkpoint is incomplete"):
        read_model(tmp_path / "run")


def test_a_repository_is_read_from_the_hub(export, monkeypatch):
    def download(repository, name):
        if repository != "someone/weights":
            raise OSError("404")
        return export / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert_trees_close(read_model("someone/weights").variables, read_model(export).variables, 0)
    with pytest.raises(InputError, match=r"someone/else: cannot fetch model\.json: 404"):
        read_model("someone/else")


def test_a_backbone_file_fills_every_modalitys_projections(tmp_path):
    source, variables, _ = tiny_model(refine_edges=False)
    tensors = export_tensors(variables, names.DINOV2)
    save_file(tensors, tmp_path / "model.safetensors")
    params = starting_variables(source.clone(shared_projections=False), 0, tmp_path)["params"]
    for modality in range(3):
        expected = variables["params"]["encoder_0"]["attention"]["qkv"]
        assert_trees_close(params["encoder_0"]["attention"][f"qkv_{modality}"], expected, 0)
    assert_trees_close(params["embedding"], variables["params"]["embedding"], 0)
    assert not params["encoder_0"]["enhancement_scale"].any()
    with pytest.raises(InputError, match="for another model"):
        starting_variables(MixedTransformer(layers=1), 0, tmp_path)


def test_a_plain_video_runs_with_raft_flow_and_midas_depth(
    uvos, ordinary, data, tmp_path, empty_cache
):
    """With random weights under the real names. tests/oracles has the real ones."""
    picture, dpt = np.zeros((1, 128, 128, 3), np.float32), Dpt(128, 16, 4, (4, 4, 8, 8), 8)
    depth_weights = random_variables(dpt, picture, seed=1)
    depth_weights["params"]["head_4"]["bias"] += 50
    save_file(export_tensors(depth_weights, estimators.DPT), tmp_path / "dpt.safetensors")
    raft_weights = random_variables(Raft(), picture, np.zeros((1, 2), int))
    save_file(export_tensors(raft_weights, estimators.RAFT), tmp_path / "raft.safetensors")
    assert estimators.read_dpt(tmp_path / "dpt.safetensors")[0] == dpt
    assert np.ptp(Midas(tmp_path / "dpt.safetensors")(scene.FRAMES[:1])[0]) > 0

    export_model(Model(*tiny_model()[:2], Preprocessing((32, 64), "raft")), tmp_path / "mixed")
    options = ["--weights", tmp_path / "mixed", "--depth-weights", tmp_path / "dpt.safetensors"]
    command = ["segment", ordinary[0] / "videos/two_frames.mp4", *options, "--mode", "soft", "-o"]
    assert "--raft-weights" in uvos(*command, tmp_path / "raft", fails=True)
    uvos(*command, tmp_path / "raft", "--raft-weights", tmp_path / "raft.safetensors")
    uvos(*command, tmp_path / "dis", "--flow", "dis")
    assert (load(tmp_path / "raft/00001.png") != load(tmp_path / "dis/00001.png")).any()

    shutil.copytree(data, tmp_path / "data", ignore=shutil.ignore_patterns("Depth"))
    uvos("eval", *options, "--flow", "dis", "--data", tmp_path / "data")
    assert len(list(empty_cache.glob("cues/depth-*/*/*.npy"))) == 5

    files = {
        f"{cue}_weights": tmp_path / f"{name}.safetensors"
        for cue, name in [("raft", "raft"), ("depth", "dpt")]
    }
    for precision in "float32", "bfloat16":
        segmenter = uvos_jax.load(tmp_path / "mixed", precision=precision, **files)
        assert segmenter.flow.dtype == segmenter.depth.dtype == precision
        for key in segmenter.flow.key, segmenter.depth.cached.key:
            assert key.endswith("-bfloat16") == (precision == "bfloat16")

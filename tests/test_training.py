"""Configs, schedules, losses, the optimiser and whole runs."""

import json
import shutil
import threading

import jax
import numpy as np
import optax
import pytest
from etils import epath
from flax.traverse_util import flatten_dict
from hypothesis import given
from hypothesis import strategies as st

import uvos_jax
from tests.helpers import (
    CONFIGS,
    ROOT,
    SMALL,
    assert_trees_close,
    logged,
    random_variables,
    saved,
    tiny_arguments,
    tiny_config,
)
from uvos_jax import InputError
from uvos_jax.cli import main
from uvos_jax.models import MixedTransformer
from uvos_jax.scoring import Report
from uvos_jax.scoring.published import PUBLISHED
from uvos_jax.training import Stage, load_config
from uvos_jax.training.config import check_config, network_of
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.training.lock import hold, lease
from uvos_jax.training.losses import cross_entropy, edge_weights, iou_loss
from uvos_jax.training.optimizer import Optimizer
from uvos_jax.training.sharding import data_mesh, distribute
from uvos_jax.training.stages import rate_at, stage_lengths
from uvos_jax.training.step import TrainStep
from uvos_jax.weights import read_model

RUN = (
    "mixed.py:whole",
    *("steps=80", "save_every=40", "profile=True", "datasets=davis16:val"),
    *("optimizer.rates.backbone=3e-3", "optimizer.rates.blocks=3e-3", "optimizer.rates.head=0.01"),
)


@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_builds_and_names_its_published_row(name):
    config = load_config(ROOT / "configs" / name)
    check_config(config)
    network = network_of(config)
    pictures = [jax.ShapeDtypeStruct((1, *config.size, 3), "float32")] * (2 + network.uses_depth)
    logits, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), *pictures)
    assert logits.shape == (1, *config.size)
    assert config.paper_row in PUBLISHED or name.startswith(("demo", "finetune"))


@pytest.mark.parametrize(
    "recipe",
    [
        ("paper/mixed.py:DML", "model.remat=True"),
        ("paper/mixed.py:none", "precision=bfloat16"),
        ("paper/motion.py:baseline",),
        ("paper/motion.py:k5x1", "model.fusion=UNetFusion", "model.remat=True"),
        ("motion.py", "model.guidance=MultiplicativeGuidance", "model.fusion=UNetFusion"),
        ("motion.py", "model.guidance=CoAttention", "model.fusion=UNetFusion"),
        ("motion.py", "model.guidance=None", "model.fusion=UNetFusion"),
    ],
    ids=" ".join,
)
def test_every_switch_gives_every_kernel_a_gradient(data, recipe):
    config = tiny_config(*recipe, "flow=dis", "datasets=davis16", "optimizer.weight_decay=0.0")
    step = TrainStep(config, data_mesh(4, devices=jax.devices()[:1]))
    before = step.initial_state(random_variables(step.network))
    after, measures = step(
        distribute(before, step.shardings), next(Pipeline(config, data).batches()), 0, 1.0
    )
    assert np.isfinite(measures["loss"])
    # After one step without decay, the first moment is a multiple of the gradient.
    gradients = flatten_dict(after.moments["first"], sep="/")
    kernels = [p for p in flatten_dict(before.variables["params"], sep="/") if "kernel" in p]
    assert kernels and [path for path in kernels if not gradients[path].any()] == []


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    uvos_jax.train(tiny_config(*RUN), workdir, data)
    return workdir


def test_a_run_learns_and_keeps_its_record(run):
    losses = logged(run, "loss")
    assert losses[80] < 0.8 * losses[1]
    assert all(0 <= share <= 1 for share in logged(run, "input_wait").values())
    (events,) = (run / "tensorboard").glob("events.*")
    assert all(
        tag in events.read_bytes()
        for tag in (b"train/loss", b"train/samples", b"davis16-val/jf", b"validation/1")
    )
    assert list((run / "tensorboard").rglob("*.xplane.pb"))


def test_eval_scores_a_run_its_export_and_its_saved_maps_alike(uvos, run, data, tmp_path):
    def scores(*options):
        uvos("eval", *options, "--data", data, "--json", tmp_path / "report.json")
        return json.loads((tmp_path / "report.json").read_text())["mean"]

    validation = logged(run, "validation")[80]
    assert validation["j"] > 0.3
    assert (
        scores(
            "--weights", run, "--save-soft", tmp_path / "soft", "--save-masks", tmp_path / "hard"
        )
        == validation
    )
    uvos("export", run, "-o", tmp_path / "export")
    assert scores("--weights", tmp_path / "export") == validation
    assert scores("--masks", tmp_path / "soft") == validation
    assert scores("--masks", tmp_path / "hard", "--keep-ends")["j"] > 0
    assert scores("--masks", tmp_path / "hard")["jf"] == validation["jf"]
    assert "no report of uvos" in uvos("eval", "--json", tmp_path / "export/model.json", fails=True)


def test_the_table_puts_a_run_beside_its_paper(uvos, run):
    _, ours, published = uvos("table", run).splitlines()
    assert ours.split()[1:3] == ["davis16:val", f"{100 * logged(run, 'validation')[80]['jf']:.1f}"]
    assert published.split()[:5] == ["published:", "mixed", "86.4", "86.1", "86.7"]
    assert ours.endswith("only 1 of 20 sequences")


@pytest.mark.parametrize(("length", "note"), [(8, "only 160 of 1,336 frames"), (67, "50.0")])
def test_the_table_notes_missing_frames(uvos, tmp_path, length, note):
    frames = {f"clip{n}": {"names": [*range(length)]} for n in range(20)}
    Report("davis16:val", {"mae": 0.5}, frames, frames).write_json(tmp_path / "a.json")
    assert uvos("table", tmp_path / "a.json").rstrip().endswith(note)


def test_another_recipe_or_other_data_is_refused_with_the_difference(uvos, run, data, tmp_path):
    before = (run / "settings.json").read_text()
    message = uvos(
        "train",
        *tiny_arguments(*RUN, "seed=1", "workers=1"),
        "--workdir",
        run,
        "--data",
        data,
        fails=True,
    )
    assert "config.seed was 0, and is now 1" in message and "workers" not in message
    less = shutil.copytree(data, tmp_path / "data", ignore=shutil.ignore_patterns("00004.*"))
    listing = less / "DAVIS2016/ImageSets/480p/val.txt"
    listing.write_text(listing.read_text().splitlines()[0])
    with pytest.raises(InputError, match="the size of davis16:val was 5, and is now 4"):
        uvos_jax.train(tiny_config(*RUN), run, less)
    assert (run / "settings.json").read_text() == before


def test_two_jobs_cannot_share_a_work_directory(run, data):
    with hold(epath.Path(run)), pytest.raises(InputError, match="another job"):
        uvos_jax.train(tiny_config(*RUN), run, data)


def test_a_lease_keeps_others_out_until_its_holder_dies(tmp_path):
    workdir = epath.Path(tmp_path)
    with (
        lease(workdir, beat=0.01),
        pytest.raises(InputError, match="another job"),
        lease(workdir, 0.3),
    ):
        pass
    (workdir / ".lease").write_text("left by a killed job")
    threads = threading.active_count()
    with lease(workdir, beat=0.01):
        assert (workdir / ".lease").exists()
    assert not (workdir / ".lease").exists() and threading.active_count() <= threads


def test_a_non_finite_loss_never_replaces_a_good_checkpoint(data, tmp_path):
    config = tiny_config(SMALL, "steps=None", "save_every=1")
    config.stages = (Stage(steps=2), Stage(steps=4, rate=1e38))
    with pytest.raises(InputError, match="diverged at step"):
        uvos_jax.train(config, tmp_path, data)
    assert all(
        np.isfinite(leaf).all() for leaf in jax.tree.leaves(read_model(tmp_path, config).variables)
    )
    assert (tmp_path / "checkpoints/2").exists()


def test_fine_tuning_within_a_time_budget_that_is_measured_once(run, data, tmp_path, monkeypatch):
    config = tiny_config(
        *RUN, f"start_from={run}", "steps=None", "minutes=0.002", "validation=None", "profile=False"
    )
    config.stages = (Stage(steps=1000, rate=0.0),)
    uvos_jax.train(config, tmp_path, data)
    total = max(logged(tmp_path, "loss"))
    assert total < 1000
    assert_trees_close(
        *(saved(*at)["variables"]["params"] for at in [(tmp_path, total), (run, 80)]), 0
    )

    monkeypatch.setattr("uvos_jax.training.loop.steps_within", lambda *_: total + 5)
    uvos_jax.train(config, tmp_path, data)
    assert max(logged(tmp_path, "loss")) == total
    with pytest.raises(InputError, match=r"do not fit config\.model"):
        uvos_jax.train(tiny_config("mixed.py:whole", "start_from=motion"), tmp_path / "other", data)


def test_the_average_is_what_is_loaded(data, tmp_path):
    config = tiny_config(SMALL, "average=0.9", "save_every=1", "validation=None")
    uvos_jax.train(config, tmp_path, data)
    first, second = saved(tmp_path, 1), saved(tmp_path, 2)
    expected = jax.tree.map(
        lambda old, new: (2 * old + 9 * new) / 11, first["average"], second["variables"]
    )
    assert_trees_close(read_model(tmp_path, config).variables, expected, 1e-6)


def test_without_data_the_message_says_what_to_get_and_where_to_put_it(uvos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UVOS_DATA", raising=False)
    message = uvos("train", "--config", "mixed", fails=True)
    for words in "davischallenge.org", "data/DAVIS2016/ImageSets", "DUTS-TR.zip", "data/DUTS-TR/":
        assert words in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("sead=1", 'Did you mean "seed"'),
        ("model.depht=False", "depht"),
        ("batch_size=many", "batch_size"),
        ("size=100,100", "multiples of 32"),
        ("steps=0", "above 0"),
        ("flow=raft", "raft_weights"),
        ("model.implementation=hopper", "must be None or one of"),
        ("datasets=davis", "unknown data set"),
    ],
)
def test_wrong_settings_are_explained(uvos, data, tmp_path, override, cause):
    assert cause in uvos(
        "train",
        *tiny_arguments("mixed.py:whole", override),
        "--data",
        data,
        "--workdir",
        tmp_path,
        fails=True,
    )


@pytest.mark.parametrize("name", ["mixed", "mixed:light", "paper/motion:k5x1"])
def test_an_included_name_is_its_file_and_shares_its_work_directory(
    uvos, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    runs = []
    monkeypatch.setattr("uvos_jax.training.train", lambda *given: runs.append(given))
    stem, colon, variant = name.partition(":")
    for source in name, f"{ROOT}/configs/{stem}.py{colon}{variant}":
        uvos("train", "--config", source)
    assert runs[0][0].to_dict() == runs[1][0].to_dict()
    assert runs[0][1].name == runs[1][1].name == name.rpartition("/")[2].replace(":", "-")
    assert "motion, paper/mixed" in uvos("train", "--config", "mixd", fails=True)
    assert "has no variants" in uvos("train", "--config", "demo:k5x1", fails=True)
    assert "no row 'k5x1'" in uvos("train", "--config", "motion:k5x1", fails=True)


@pytest.mark.parametrize("name", ["paper/mixed.py", "paper/motion.py"])
def test_the_advice_about_missing_data_serves_a_paper_config(uvos, data, tmp_path, name):
    def message(*overrides):
        arguments = tiny_arguments(name, "flow=dis", *overrides)
        return uvos("train", *arguments, "--data", data, "--workdir", tmp_path, fails=True)

    assert "youtubevos is not in" in message() and "--config.datasets" in message()
    assert "--config.validation" in message("datasets=davis16")
    assert [*Pipeline(tiny_config(name, "flow=dis", "datasets=davis16"), data).sources] == [
        "davis16"
    ]


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"uvos {uvos_jax.__version__}\n"


def test_overrides_take_the_type_of_their_setting():
    overrides = [
        "size=[64, 96]",
        "datasets=davis16,duts:TE",
        "model.depth=false",
        "minutes=2",
        "start_from=7",
    ]
    config = load_config(ROOT / "configs/mixed.py", overrides)
    assert (config.size, config.datasets) == ((64, 96), ("davis16", "duts:TE"))
    assert (config.model.depth, config.minutes, config.start_from) == (False, 2.0, "7")


@given(st.lists(st.integers(1, 9999), min_size=1, max_size=4), st.integers(1, 9999))
def test_stages_fill_the_run_exactly_and_every_rate_is_positive(steps, total):
    stages = [Stage(steps=count) for count in steps]
    lengths = stage_lengths(stages, steps, 8, total)
    assert sum(lengths) == total
    assert all(abs(n - total * s / sum(steps)) <= 1 for n, s in zip(lengths, steps, strict=True))
    assert all(0 < rate_at(step, stages, lengths) <= 1 for step in (0, total // 2, total - 1))


def test_the_schedules():
    stages = Stage(steps=10, warmup=0.2), Stage(epochs=3, rate=0.5, warmup=0, decay=0.9)
    lengths = stage_lengths(stages, [0, 8], 4, None)
    rates = [rate_at(step, stages, lengths) for step in (0, 1, 2, 6, 10, 11, 12, 15)]
    assert rates == pytest.approx([1 / 3, 2 / 3, 1, 0.5, 0.5, 0.5, 0.45, 0.405])


def test_the_losses():
    logits, truth = (
        np.log(np.array([[[3, 1 / 3]], [[1e-9, 1e-9]]], np.float32)),
        np.array([[[1.0, 0]], [[0, 0]]]),
    )
    assert cross_entropy(logits, truth) == pytest.approx(-np.log(0.75) / 2)
    assert iou_loss(logits, truth) == pytest.approx((1 - 1.75 / 2.25) / 2)


def test_a_thin_line_weighs_more_than_an_edge_and_an_edge_more_than_the_rest():
    truth = np.zeros((1, 20, 60), np.float32)
    truth[..., 10], truth[..., 30:] = 1, 1
    weights = edge_weights(truth, 5.0, radius=2)[0, 7]
    assert weights.mean() == pytest.approx(1)
    np.testing.assert_allclose(weights[np.array([10, 30, 50, 20])] / weights[0], [5, 3, 1, 1], 1e-5)


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_the_optimizer_is_optaxs_with_a_rate_for_each_group(name):
    settings = load_config(ROOT / "configs/mixed.py:whole", [f"optimizer.name={name}"]).optimizer
    rng, ours = np.random.default_rng(0), Optimizer(settings, MixedTransformer())
    groups = {"embedding": "backbone", "merge": "blocks", "head": "head"}

    def draw():
        return {
            part: dict(zip(("kernel", "bias"), rng.normal(size=(2, 3)).astype("f4"), strict=True))
            for part in groups
        }

    def kernels(tree):
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", tree)

    def plain(rate):
        if name == "adamw":
            return optax.adamw(rate, weight_decay=0.02, mask=kernels)
        return optax.chain(optax.add_decayed_weights(0.02, kernels), optax.sgd(rate, momentum=0.9))

    by_group = optax.partition(
        {group: plain(0.5 * rate) for group, rate in settings.rates.items()}, groups
    )
    theirs = optax.chain(optax.clip_by_global_norm(1.0), by_group)
    params = expected = draw()
    moments, state = ours.initial_moments(params), theirs.init(params)
    for done in range(3):
        gradients = draw()
        params, moments = ours.update(params, gradients, moments, jax.numpy.array(done), 0.5)
        updates, state = theirs.update(gradients, state, expected)
        expected = optax.apply_updates(expected, updates)
    assert_trees_close(params, expected, 3e-7)

"""Real processes on 127.0.0.1: several at once, stopped, killed and resumed."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

import uvos_jax
from tests.helpers import (
    ROOT,
    SMALL,
    assert_trees_close,
    logged,
    saved,
    tiny_arguments,
    tiny_config,
)
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.weights import read_model

RECIPE = (
    SMALL,
    *("steps=9", "log_every=1", "save_every=2", "validate_every=4"),
    *("average=0.9", "keep_best=True", "validation=davis16:train"),
)
CONFIG = tiny_config(*RECIPE)


def launch(workdir, data, devices, *mishaps, overrides=()):
    """Run one process for each (mishap, step). Returns their exit codes, outputs and errors."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    jobs = []
    for index, (mishap, step) in enumerate(mishaps):
        command = [sys.executable, "-m", "tests.cluster_job", devices, mishap, step]
        command += [*tiny_arguments(*RECIPE, *overrides), "--workdir", workdir]
        if len(mishaps) > 1:
            command += [
                "--coordinator",
                address,
                "--processes",
                len(mishaps),
                "--process-id",
                index,
            ]
        environment = os.environ | {"UVOS_DATA": str(data), "JAX_PLATFORMS": "cpu"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        jobs.append(subprocess.Popen(map(str, command), cwd=ROOT, env=environment, **pipes))
    try:
        outputs, errors = zip(*(job.communicate(timeout=400) for job in jobs), strict=True)
    finally:
        for job in jobs:
            job.kill()
    print(*outputs, *errors, sep="\n")
    return [job.returncode for job in jobs], outputs, errors


def seeds(outputs):
    """Each step's samples, from all processes."""
    steps = {}
    for line in "".join(outputs).splitlines():
        if line.startswith("seeds "):
            step, own = json.loads(line.removeprefix("seeds "))
            steps.setdefault(step, []).extend(own)
    return steps


@pytest.fixture(scope="module")
def undisturbed(data, tmp_path_factory):
    """One process of four devices."""
    workdir = tmp_path_factory.mktemp("undisturbed")
    uvos_jax.train(CONFIG, workdir, data)
    return workdir


def test_two_processes_match_one_and_their_checkpoint_resumes_anywhere(undisturbed, data, tmp_path):
    codes, outputs, _ = launch(tmp_path / "two", data, 2, ("none", 0), ("sigterm", 2))
    assert codes == [128 + signal.SIGTERM] * 2
    assert "step 1/9" in outputs[0] and "step 1/9" not in outputs[1]
    launch(tmp_path / "one", data, 4, ("sigterm", 2))
    # The moments are running sums of the gradients.
    assert_trees_close(
        saved(tmp_path / "two", 2)["moments"], saved(tmp_path / "one", 2)["moments"], 1e-6
    )

    shutil.copytree(tmp_path / "two", tmp_path / "alone")
    sharded = launch(
        tmp_path / "two", data, 2, ("none", 0), ("none", 0), overrides=["shard_state=True"]
    )
    alone = launch(tmp_path / "alone", data, 1, ("none", 0), overrides=["workers=1"])
    order = [batch.seed.ravel().tolist() for batch in Pipeline(CONFIG, data).batches()]
    for name, (codes, outputs, _) in {"two": sharded, "alone": alone}.items():
        assert not any(codes)
        assert seeds(outputs) == dict(enumerate(order[2:], 3))
        for key in "loss", "gradient_norm":
            assert logged(tmp_path / name, key) == pytest.approx(logged(undisturbed, key), rel=1e-5)

        # Validation, split over the processes and devices, is that of one process.
        report = json.loads((tmp_path / name / "scores/davis16-train.json").read_text())
        expected = uvos_jax.evaluate(
            uvos_jax.load(tmp_path / name, config=CONFIG), "davis16:train", data
        )
        assert [frames["names"] for frames in report["frames"].values()] == [
            ["00001", "00002", "00003"]
        ] * 2
        assert report["mean"] == pytest.approx(expected.mean, abs=1e-4)


@pytest.mark.parametrize(
    ("mishap", "step", "code", "last_saved"),
    [("sigterm", 3, 143, 3), ("sigterm-in-validation", 0, 143, 4), ("sigkill", 6, -9, 4)],
)
def test_a_stopped_run_resumes_to_the_same_bits(
    undisturbed, data, tmp_path, mishap, step, code, last_saved
):
    codes, _, errors = launch(tmp_path, data, 4, (mishap, step))
    assert codes == [code]
    assert "Traceback" not in errors[0]
    names = [path.name for path in (tmp_path / "checkpoints").iterdir()]
    assert max(int(name) for name in names if name.isdecimal()) == last_saved
    assert any(name.startswith("6.") for name in names) == (mishap == "sigkill")
    read_model(tmp_path, CONFIG)

    uvos_jax.train(CONFIG, tmp_path, data)
    assert_trees_close(saved(tmp_path, 9), saved(undisturbed, 9), 0)
    assert_trees_close(
        *(read_model(run / "best", CONFIG).variables for run in (tmp_path, undisturbed)), 0
    )
    for key in "loss", "validation":
        assert logged(tmp_path, key) == logged(undisturbed, key)


def test_a_corrupt_frame_stops_every_process_by_name_and_spares_the_checkpoint(
    undisturbed, data, tmp_path
):
    copy = shutil.copytree(data, tmp_path / "data")
    overrides = ["validate_every=None"]
    codes, _, errors = launch(
        tmp_path / "run", copy, 2, ("corrupt", 3), ("none", 0), overrides=overrides
    )
    assert codes == [1, 1]
    for error in errors:
        assert (
            "clip0/0000" in error and "truncated or damaged" in error and "Traceback" not in error
        )

    uvos_jax.train(CONFIG, tmp_path / "run", data)
    assert logged(tmp_path / "run", "loss") == pytest.approx(logged(undisturbed, "loss"), rel=1e-5)

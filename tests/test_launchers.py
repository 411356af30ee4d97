"""Joining a job under mocks of Slurm, Open MPI and the other processes. Nothing is connected to."""

import os
import sys
from argparse import ArgumentParser
from importlib.machinery import ModuleSpec
from types import ModuleType

import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uvos_jax.cli import cluster, launchers
from uvos_jax.cli.process import cache_programs_only_if_shared
from uvos_jax.errors import InputError
from uvos_jax.inference import processes

LAUNCHER_VARIABLES = "SLURM_", "OMPI_", "CUDA_", "HIP_", "ROCR_", "JAX_COORDINATOR", "JAX_LOCAL"


def slurm(layout, node, rank_on_node, gpus, **others):
    place = {"STEP_TASKS_PER_NODE": layout, "NODEID": node, "LOCALID": rank_on_node, "PROCID": 1}
    visible = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpus)))}
    return visible | {f"SLURM_{name}": value for name, value in (place | others).items()}


def open_mpi(rank, count, count_on_node):
    place = {"RANK": rank, "SIZE": count, "LOCAL_RANK": rank % count_on_node}
    place["LOCAL_SIZE"] = count_on_node
    return {f"OMPI_COMM_WORLD_{name}": value for name, value in place.items()}


def join(environment, *words, failure=None):
    """What JAX is told in this environment."""
    parser, calls = ArgumentParser(), []
    cluster.add_arguments(parser)

    def initialize(**settings):
        if failure:
            raise failure
        calls.append(settings)

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(LAUNCHER_VARIABLES)]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, str(value))
        patch.setattr(jax.distributed, "initialize", initialize)
        patch.setattr(jax.config, "update", lambda *_: None)
        patch.setattr(cluster, "cache_programs_only_if_shared", lambda: calls.append("cache"))
        cluster.join(parser.parse_args(words or ["--distributed"]))
    settings, then = calls
    assert then == "cache"
    return settings


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        (slurm("1(x2)", 1, 0, 4), [0, 1, 2, 3]),
        (slurm("8(x2)", 1, 5, 8, GPUS_ON_NODE=8), [5]),
        (slurm("8(x2)", 1, 5, 1, GPUS_PER_TASK=1), [0]),
        (slurm("8(x2)", 1, 5, 8, GPUS_PER_TASK=1), [5]),  # with --gpu-bind=none
        (slurm("2", 0, 1, 2, GPUS_PER_TASK="a100:2"), [0, 1]),
        (slurm("2", 0, 1, 2, GPUS_ON_NODE=4), [0, 1]),
        (slurm("4(x2),2,1", 2, 1, 4), [2, 3]),
        (slurm("2", 0, 1, 0), None),
        (slurm("3", 0, 1, 8) | {"JAX_LOCAL_DEVICE_IDS": "6"}, None),
        (slurm("1(x2)", 0, 0, 4) | open_mpi(3, 8, 4) | {"OMPI_MCA_orte_hnp_uri": "given"}, [3]),
    ],
)
def test_a_task_takes_its_own_gpus(environment, gpus):
    assert join(environment) == {"local_device_ids": gpus}


@given(st.integers(1, 8), st.integers(1, 4))
def test_the_tasks_of_a_node_use_each_gpu_once(tasks, share):
    taken = [join(slurm(f"{tasks}(x2)", 1, rank, tasks * share)) for rank in range(tasks)]
    assert [gpu for own in taken for gpu in own["local_device_ids"]] == list(range(tasks * share))


@pytest.mark.parametrize(("tasks", "gpus"), [(3, 8), (8, 4)])
def test_gpus_that_do_not_divide_are_refused(tasks, gpus):
    with pytest.raises(InputError, match=f"{tasks} tasks .* {gpus} GPUs"):
        join(slurm(tasks, 0, 0, gpus))


def test_open_mpi_5_needs_mpi4py_or_an_address(monkeypatch, tmp_path):
    for name in "nvidia0", "nvidia1", "nvidia2", "nvidia3", "nvidiactl", "nvidia-uvm":
        (tmp_path / name).touch()
    monkeypatch.setattr(launchers, "DEVICE_FILES", tmp_path)
    environment = open_mpi(3, 4, 2)
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(InputError, match=r"pip install mpi4py, or .* --coordinator"):
        join(environment)
    settings = join(environment, "--coordinator", "first:4455")
    assert settings == join(environment | {"JAX_COORDINATOR_ADDRESS": "first:4455"})
    assert settings == {
        "coordinator_address": "first:4455",
        "num_processes": 4,
        "process_id": 3,
        "local_device_ids": [2, 3],
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": None,
    }
    mpi4py = ModuleType("mpi4py")
    mpi4py.__spec__ = ModuleSpec("mpi4py", None)
    monkeypatch.setitem(sys.modules, "mpi4py", mpi4py)
    assert join(environment) == {"local_device_ids": [2, 3], "cluster_detection_method": "mpi4py"}


@pytest.mark.parametrize(
    ("words", "failure", "cause"),
    [
        ("--coordinator first:4455", None, "go together"),
        ("--processes 2 --process-id 0", None, "go together"),
        ("--coordinator first --processes 2 --process-id 0", None, "HOST:PORT"),
        ("--distributed", RuntimeError("no answer."), "cannot join a job: no answer"),
    ],
)
def test_a_job_that_cannot_be_joined_is_explained(words, failure, cause):
    with pytest.raises(InputError, match=cause):
        join({}, *words.split(), failure=failure)


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [("a", "a", True), ("a", "b", False), (None, "a", False), ("file/a", "file/a", False)],
)
@pytest.mark.parametrize("backend", ["gpu", "cpu"])
def test_programs_are_cached_only_where_all_processes_see_them(
    monkeypatch, tmp_path, first, second, kept, backend
):
    """The second host is played by pointing the cache's path, a link, somewhere else."""
    (tmp_path / "file").touch()
    for name in "ab":
        (tmp_path / name).mkdir()
    mount = tmp_path / "mount"
    mount.symlink_to(tmp_path / (first or "a"))

    def on_both(action):
        assert not jax.config.jax_enable_compilation_cache
        outcomes = []
        for host in second, first or "a":
            mount.unlink()
            mount.symlink_to(tmp_path / host)
            outcomes.append(action())
        return outcomes

    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(processes, "on_first_process", lambda action: action())
    monkeypatch.setattr(processes, "on_every_process", on_both)
    names = "jax_compilation_cache_dir", "jax_enable_compilation_cache"
    before = {name: getattr(jax.config, name) for name in names}
    try:
        jax.config.update("jax_compilation_cache_dir", str(mount))
        jax.config.update("jax_enable_compilation_cache", first is not None)
        cache_programs_only_if_shared()
        assert jax.config.jax_enable_compilation_cache == (kept and backend != "cpu")
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
    assert not list(tmp_path.glob("[ab]/.*"))

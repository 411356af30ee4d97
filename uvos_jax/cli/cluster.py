"""The options that make a command one process of a `jax.distributed` job."""

import importlib.util
import os
import re
from argparse import ArgumentParser, Namespace
from typing import Any

from uvos_jax.cli import launchers
from uvos_jax.cli.process import cache_programs_only_if_shared
from uvos_jax.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("several processes")
    group.add_argument(
        "--distributed", action="store_true", help="find the others through Slurm, MPI or a TPU pod"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0's address")
    group.add_argument("--processes", type=int, help="with --coordinator: how many there are")
    group.add_argument("--process-id", type=int, help="with --coordinator: this one, from 0")


def join(args: Namespace) -> bool:
    """Connect to the other processes, if there are any. Returns whether this is the first."""
    import jax

    by_hand = args.coordinator, args.processes, args.process_id
    if not args.distributed and all(value is None for value in by_hand):
        return True
    settings = _settings(args)
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(**settings)
    except (ValueError, RuntimeError, ImportError) as error:  # the last from a broken mpi4py
        raise InputError(f"cannot join a job: {error} See --coordinator.") from None
    cache_programs_only_if_shared()
    return jax.process_index() == 0


def _settings(args: Namespace) -> dict[str, Any]:
    """The arguments of `jax.distributed.initialize`."""
    if args.processes is not None or args.process_id is not None:
        if None in (args.coordinator, args.processes, args.process_id):
            raise InputError("--coordinator, --processes and --process-id go together")
        return _at_address(args.coordinator, args.processes, args.process_id)
    task = launchers.launched_task()
    if not task:
        if args.coordinator:
            raise InputError(
                "outside srun and mpirun, --coordinator, --processes and --process-id go together"
            )
        return {}
    settings: dict[str, Any] = {"local_device_ids": launchers.own_gpus(task)}
    if address := args.coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS"):
        return settings | _at_address(address, task.total, task.rank)
    if launchers.hides_first_address():
        if not importlib.util.find_spec("mpi4py"):
            raise InputError(
                "Open MPI 5 does not say where process 0 runs: "
                "pip install mpi4py, or name its address with --coordinator HOST:PORT"
            )
        settings["cluster_detection_method"] = "mpi4py"
    return settings


def _at_address(address: str, count: int, rank: int) -> dict[str, Any]:
    if not re.fullmatch(r".+:\d+", address):
        raise InputError(f"the coordinator's address must be HOST:PORT, not {address!r}")
    # A host's own name may resolve to its loopback, so only an IP address limits listening.
    is_numeric = re.fullmatch(r"[\d.]+:\d+", address)
    return {
        "coordinator_address": address,
        "num_processes": count,
        "process_id": rank,
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": address if is_numeric else None,
    }

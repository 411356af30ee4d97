"""A process's place in a job of Slurm or Open MPI, and its share of the node's GPUs."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from uvos_jax.errors import InputError

DEVICE_FILES = Path("/dev")


class Task(NamedTuple):
    rank: int
    total: int
    rank_on_node: int
    total_on_node: int


def launched_task() -> Task | None:
    """Open MPI comes first: inside an allocation, Slurm's variables describe MPI's daemons."""
    env = os.environ
    if _under_open_mpi():
        names = "RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"
        return Task(*(int(env[f"OMPI_COMM_WORLD_{name}"]) for name in names))
    if layout := env.get("SLURM_STEP_TASKS_PER_NODE"):  # such as "8(x2),4"
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
        nodes = [int(tasks) for tasks, times in runs for _ in range(int(times or 1))]
        on_node = nodes[int(env["SLURM_NODEID"])]
        return Task(int(env["SLURM_PROCID"]), sum(nodes), int(env["SLURM_LOCALID"]), on_node)
    return None


def hides_first_address() -> bool:
    """From version 5 on, Open MPI tells where process 0 runs only through MPI calls."""
    return _under_open_mpi() and "OMPI_MCA_orte_hnp_uri" not in os.environ


def own_gpus(task: Task) -> list[int] | None:
    """Indices among the GPUs that the task sees, or None to leave the choice to JAX.

    JAX would take the one GPU numbered as the task is on its node, whatever it can see.
    """
    visible = _visible_gpus()
    if not visible or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    if _sees_only_its_own(task, visible):
        return list(range(visible))
    share, left_over = divmod(visible, task.total_on_node)
    if left_over:
        raise InputError(
            f"{task.total_on_node} tasks on this node cannot share its {visible} GPUs evenly; "
            "start one task for each GPU or for each node, or set JAX_LOCAL_DEVICE_IDS in each"
        )
    return list(range(task.rank_on_node * share, (task.rank_on_node + 1) * share))


def _under_open_mpi() -> bool:
    return "OMPI_COMM_WORLD_LOCAL_SIZE" in os.environ


def _visible_gpus() -> int:
    """Counted without starting a backend, which must wait until the job is joined."""
    for name in "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES":
        if name in os.environ:
            return len([device for device in os.environ[name].split(",") if device])
    return len(list(DEVICE_FILES.glob("nvidia[0-9]*")))


def _sees_only_its_own(task: Task, visible: int) -> bool:
    """As with `--gpus-per-task`, `--gpu-bind`, or a script that picks a GPU for each task."""
    per_task = os.environ.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]  # [TYPE:]COUNT
    on_node = os.environ.get("SLURM_GPUS_ON_NODE")
    return visible == 1 or per_task == str(visible) or on_node == str(visible * task.total_on_node)

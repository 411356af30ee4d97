"""The options that make a command one process of a `jax.distributed` job."""

import re
from argparse import ArgumentParser, Namespace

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

    by_hand = [value is not None for value in (args.coordinator, args.processes, args.process_id)]
    if any(by_hand) != all(by_hand):
        raise InputError("--coordinator, --processes and --process-id go together")
    if not args.distributed and not args.coordinator:
        return True
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        if args.coordinator:
            # A host's own name may resolve to its loopback, so only an IP address limits listening.
            is_address = re.fullmatch(r"[\d.]+:\d+", args.coordinator)
            jax.distributed.initialize(
                args.coordinator,
                args.processes,
                args.process_id,
                cluster_detection_method="deactivate",
                coordinator_bind_address=args.coordinator if is_address else None,
            )
        else:
            jax.distributed.initialize()
    except ValueError as error:
        raise InputError(f"cannot join a job: {error} See --coordinator.") from None
    return jax.process_index() == 0

"""Process-wide settings. The command owns its process, so it makes them; the library never does."""

import gc
import importlib.util
import uuid
from contextlib import ExitStack, suppress

from uvos_jax.cache_limit import COMPILED, COMPILED_BYTES, trim
from uvos_jax.runtime.allocator import keep_freed_memory
from uvos_jax.storage import cache_folder


def tune_process(*, training: bool = False) -> None:
    """Call it before JAX starts its threads."""
    # Imports and tracing make millions of objects that last, and each collection walks them all.
    gc.set_threshold(50_000)
    only_cpu = not any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    if only_cpu:
        # Training steps run in the main thread, and the segmenter's network in others.
        keep_freed_memory(in_every_thread=not training)

    import jax

    if only_cpu:  # a queued call would hold scratch space of its own
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        trim([COMPILED], COMPILED_BYTES)


def cache_programs_only_if_shared() -> None:
    """Every process of a job calls it, after joining and before it compiles anything.

    Only process 0 writes compiled programs. If it alone found one again, the others would wait
    for its share of XLA's autotuning, which it would never do. On CPUs that is always so, as
    each process has its own cache keys, and the job hangs in its first all-reduce.
    """
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    if jax.process_count() == 1:
        return
    enabled = jax.config.jax_enable_compilation_cache and jax.default_backend() != "cpu"
    jax.config.update("jax_enable_compilation_cache", False)  # asking the others compiles too
    is_shared = _all_processes_see(jax.config.jax_compilation_cache_dir if enabled else None)
    jax.config.update("jax_enable_compilation_cache", is_shared)
    reset_cache()  # JAX may remember that it was off


def _all_processes_see(folder: str | None) -> bool:
    """Whether a file that process 0 puts in its `folder` appears in everyone's."""
    from etils import epath

    from uvos_jax.inference.processes import on_every_process, on_first_process

    def leave_mark() -> str:
        name = f".probe-{uuid.uuid4().hex}"
        if folder:
            with suppress(OSError):  # then nobody finds it
                epath.Path(folder).mkdir(parents=True, exist_ok=True)
                epath.Path(folder, name).write_bytes(b"")
                cleanup.callback(epath.Path(folder, name).unlink, missing_ok=True)
        return name

    def finds(name: str) -> bool:
        with suppress(OSError):
            return bool(folder and epath.Path(folder, name).exists())
        return False

    with ExitStack() as cleanup:
        mark = on_first_process(leave_mark)
        return all(on_every_process(lambda: finds(mark)))

"""Process-wide settings. The command owns its process, so it makes them; the library never does."""

import gc
import importlib.util

from uvos_jax.allocator import keep_freed_memory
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

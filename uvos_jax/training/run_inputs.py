"""What a run depends on beside its config, and so what must not change when it resumes."""

import itertools
import zlib

import jax

from uvos_jax.training.input.examples import Example, clip_examples
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.training.validation import Validation
from uvos_jax.weights import Model
from uvos_jax.weights.tensors import fingerprint


def run_inputs(
    pipeline: Pipeline, validation: Validation, teacher: Model | None
) -> dict[str, object]:
    """Each is named as the message about a change will name it."""
    inputs: dict[str, object] = {
        f"the size of {name}": len(source) for name, source in pipeline.sources.items()
    }
    if pipeline.config.raft_weights:
        inputs["the flow's weights"] = pipeline.loader.flows[-1].key.removesuffix("-bfloat16")
    if teacher:
        inputs["the teacher's weights"] = fingerprint(jax.tree.leaves(teacher.variables))[:12]
    if pipeline.config.validate_start:  # other clips, however many, have another starting score
        clips = [clip for protocol in validation.protocols for clip in protocol.dataset.clips]
        scored = (example for clip in clips for example in clip_examples(clip, False, False))
        digests = map(Example.digest, itertools.chain(*pipeline.sources.values(), scored))
        inputs["the data's checksum"] = f"{zlib.crc32(''.join(digests).encode()):08x}"
    return inputs

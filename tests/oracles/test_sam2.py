"""Each part of SAM 2.1, and a tracked clip, against transformers' `Sam2VideoModel`."""

import jax
import numpy as np
import pytest
import torch

from benchmarks.baselines import sam2_transformers
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.models.sam2 import Point, Recalled
from uvos_jax.weights.sam2 import read_sam2

torch.set_grad_enabled(False)
SIDE = 512  # transformers takes only squares
FRAMES, MASKS, _ = zip(*generate_clip(0, 5, SIDE, SIDE), strict=True)
MASK = MASKS[0] > 0


@pytest.fixture(scope="module")
def theirs():
    return sam2_transformers.model(SIDE)


@pytest.fixture(scope="module")
def ours():
    network, variables = read_sam2()
    apply = jax.jit(network.apply, static_argnames="method")
    return lambda method, *inputs: apply(variables, *inputs, method=method)


@pytest.fixture(scope="module")
def features(ours):
    return ours("encode", FRAMES[0])


def tensor(x):
    return torch.tensor(np.array(x))


def nchw(x):
    return tensor(x).permute(2, 0, 1)[None]


def check(ours, theirs, tolerance=1e-3):
    theirs = theirs.float().numpy().reshape(ours.shape)
    error = np.abs(ours - theirs).max()
    print(f"largest difference {error:.1e} among values up to {np.abs(theirs).max():.0f}")
    assert error < tolerance


def test_the_encoder(theirs, features):
    expected = theirs.get_image_features(sam2_transformers.pixels(FRAMES[:1], SIDE))
    for level, maps in zip(features, expected.fpn_hidden_states, strict=True):
        check(level, maps)


@pytest.mark.parametrize("with_mask", [False, True])
def test_prompts_and_the_decoder(ours, theirs, features, with_mask):
    points = np.float32([[200, 250], [30, 40], [100, 120], [400, 380]])
    kinds = np.array([Point.INSIDE, Point.OUTSIDE, Point.TOP_LEFT, Point.BOTTOM_RIGHT])
    mask = np.float32(8 * MASK[::4, ::4] - 4) if with_mask else None
    answer = ours("prompt", features, (points + 0.5) / SIDE, kinds, mask)

    point_codes, mask_codes = theirs.prompt_encoder(
        tensor(points)[None, None],
        tensor(kinds)[None, None],
        None,
        tensor(mask)[None, None] if with_mask else None,
    )
    fine, middle, tokens = map(nchw, features)
    tokens = tokens + theirs.no_memory_embedding.reshape(-1, 1, 1)
    places = theirs.get_image_wide_positional_embeddings()
    theirs.mask_decoder.dynamic_multimask_via_stability = False
    for rivals, part in (False, slice(1)), (True, slice(1, None)):
        logits, quality, summaries, presence = theirs.mask_decoder(
            tokens, places, point_codes, mask_codes, rivals, [fine, middle]
        )
        check(answer.logits[part], logits)
        check(answer.quality[part], quality)
        check(answer.pointers[part], theirs.object_pointer_proj(summaries))
        check(answer.presence, presence)


def test_the_memory_encoder(ours, theirs, features):
    logits = np.float32(8 * MASK[::4, ::4] - 4)
    memory = ours("remember", features, logits, np.ones(256, np.float32))
    expected, _ = theirs._encode_new_memory(
        tensor(features.tokens).reshape(-1, 1, 256),
        tensor(logits)[None, None],
        torch.ones(1, 1),
        is_mask_from_pts=False,
    )
    rounding = 2**-8 * np.abs(memory.map).max()  # it stores bfloat16
    check(memory.map, expected, rounding)


def test_memory_attention(ours, theirs, features):
    random = np.random.default_rng(0)
    maps = random.normal(0, 0.5, (3, SIDE // 16, SIDE // 16, 64)).astype(np.float32)
    pointers = random.normal(0, 0.5, (3, 256)).astype(np.float32)
    recalled = Recalled(maps, np.array([0, 2, -1]), pointers, np.array([9, 2, -1]))
    found = ours(lambda sam, *inputs: sam.memory_attention(*inputs), features.tokens, recalled)

    def places(encoding, x):
        return encoding(nchw(x).shape, "cpu", torch.float32).flatten(2).permute(2, 0, 1)

    codes = places(theirs.memory_encoder.position_encoding, maps[0])
    stored = [
        {"maskmem_features": tensor(m).reshape(-1, 1, 64), "maskmem_pos_enc": codes} for m in maps
    ]
    rows, codes = theirs._build_memory_attention_inputs([(0, stored[0]), (2, stored[1])], "cpu")
    extra = theirs._process_object_pointers(
        [9, 2], list(tensor(pointers[:2, None])), 16, 1, 256, "cpu"
    )
    expected = theirs.memory_attention(
        tensor(features.tokens).reshape(-1, 1, 256),
        torch.cat([*rows, extra[0]]),
        places(theirs.vision_encoder.neck.position_encoding, features.tokens),
        torch.cat([*codes, extra[1]]),
        len(extra[0]),
    )
    check(found, expected)


def test_a_tracked_clip(ours, theirs, features):
    expected = list(sam2_transformers.track(theirs, FRAMES, MASK))
    memories = [ours("anchor", features, MASK)]
    for frame, logits in zip(FRAMES[1:], expected[1:], strict=True):
        maps, pointers = map(np.stack, zip(*memories, strict=True))
        ages = np.arange(len(memories), 0, -1)
        seen = ours("encode", frame)
        answer = ours("follow", seen, Recalled(maps, np.r_[0, ages[1:]], pointers, ages))
        best = 1 + answer.quality[1:].argmax()
        assert (logits > 0).any()
        check(answer.logits[best], logits, 0.1)  # after its memories' rounding to bfloat16
        memories.append(ours("remember", seen, answer.logits[best], answer.pointers[best]))

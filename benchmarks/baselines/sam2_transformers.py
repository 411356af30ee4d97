"""transformers' `Sam2VideoModel`: the oracle of our SAM 2.1, and the baseline of its speed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import cv2
import numpy as np
import torch
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

REPOSITORY = "facebook/sam2.1-hiera-tiny"


def model(side: int = 1024, dtype: torch.dtype = torch.float32) -> Sam2VideoModel:
    """For square inputs of this `side`. It was trained at 1024."""
    config: Any = Sam2VideoConfig.from_pretrained(REPOSITORY)
    config.image_size = config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [side // 16] * 2
    return Sam2VideoModel.from_pretrained(REPOSITORY, config=config, dtype=dtype).eval()


def pixels(frames: Iterable[np.ndarray], side: int) -> torch.Tensor:
    squares = np.stack([cv2.resize(frame, (side, side)) for frame in frames]) / np.float32(255)
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return torch.tensor((squares - mean) / std).permute(0, 3, 1, 2)


@torch.inference_mode()
def track(
    sam: Sam2VideoModel, frames: Sequence[np.ndarray], first_mask: np.ndarray
) -> Iterator[torch.Tensor]:
    """Each frame's logits, at a quarter of the input's side."""
    side = cast(int, sam.config.image_size)
    session = Sam2VideoInferenceSession(dtype=sam.dtype)
    mask = cv2.resize(first_mask.astype(np.float32), (side, side)) > 0.5
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.tensor(mask)[None, None])
    session.obj_with_new_inputs = [1]
    for frame in frames:
        yield sam(session, frame=pixels([frame], side)).pred_masks[0, 0].float()

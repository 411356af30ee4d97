"""The layout of the included `mixed` in PyTorch, on our own tensors: its speed baseline."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.baselines.motion_torch import resize

PATCH, GRIDS = 14, ((24, 42), (12, 21))  # of the frame's and the flow's tokens


class FrozenMixedNet(nn.Module):
    """`tensors` are named by their paths, without the collection. Batch norms are folded in."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            if name.endswith("/kernel") and tensor.ndim == 4:
                scale, bias, mean, variance = (
                    tensors[name.replace("kernel", f"norm/{part}")]
                    for part in ("scale", "bias", "mean", "var")
                )
                factor = scale * (variance + 1e-5).rsqrt()
                self.register_buffer(name.replace("kernel", "bias"), bias - mean * factor)
                tensor = (tensor * factor).permute(3, 2, 0, 1)
            elif name.endswith("/kernel"):
                tensor = tensor.T
            self.register_buffer(name, tensor.contiguous())
        position = tensors["embedding/position"].permute(0, 3, 1, 2)
        for index, grid in enumerate(GRIDS):
            resized = F.interpolate(position, grid, mode="bicubic")
            self.register_buffer(f"position_{index}", resized.flatten(2).mT.contiguous())

    def __getitem__(self, name: str) -> Tensor:
        return self.get_buffer(name)

    def dense(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self[f"{name}/kernel"], self[f"{name}/bias"])

    def norm(self, name: str, x: Tensor, epsilon: float = 1e-6) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self[f"{name}/scale"], self[f"{name}/bias"], epsilon)

    def conv(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        kernel = self[f"refiner/{name}/kernel"]
        return F.conv2d(x, kernel, self[f"refiner/{name}/bias"], stride, kernel.shape[-1] // 2)

    def block(self, name: str, x: Tensor, heads: int, enhanced: bool = False) -> Tensor:
        qkv = self.dense(f"{name}/attention/qkv", self.norm(f"{name}/attention_norm", x))
        q, k, v = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = x + self[f"{name}/attention_scale"] * self.dense(f"{name}/attention/out", attended)
        if enhanced:
            normed = self.norm(f"{name}/enhancement_norm", x)
            x = x + self[f"{name}/enhancement_scale"] * self.enhance(name, normed, heads)
        hidden = F.gelu(self.dense(f"{name}/mlp_in", self.norm(f"{name}/mlp_norm", x)))
        return x + self[f"{name}/mlp_scale"] * self.dense(f"{name}/mlp_out", hidden)

    def enhance(self, block: str, x: Tensor, heads: int) -> Tensor:
        name = f"{block}/enhancement"
        q, k, v = self.dense(f"{name}/qkv", x).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 4, 1)
        cosines = F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT
        non_local = (cosines * self[f"{name}/temperature"]).softmax(-1) @ v
        kernel = self[f"{name}/gate_kernel"]
        gate = (x.mean(1).view(len(kernel), 1, -1) @ kernel).flatten() + self[f"{name}/gate_bias"]
        return non_local.permute(0, 3, 1, 2).flatten(2) + x * gate.sigmoid()

    def encode(self, index: int, picture: Tensor) -> Tensor:
        small = resize(picture, tuple(side * PATCH for side in GRIDS[index]))
        patches = small.unfold(2, PATCH, PATCH).unfold(3, PATCH, PATCH).permute(0, 2, 3, 4, 5, 1)
        x = self.dense("embedding/project", patches.flatten(3).flatten(1, 2))
        x, skips = torch.cat([self["embedding/class_token"], x + self[f"position_{index}"]], 1), []
        for layer in range(12):
            x = self.block(f"encoder_{layer}", x, heads=6)
            if layer in (5, 8, 11):
                skips.append(F.layer_norm(x, x.shape[-1:]))
        return self.dense(f"entry_{index}", torch.cat(skips, -1))

    def forward(self, *pictures: Tensor) -> Tensor:
        """A frame and its flow picture, each [1, 3, 384, 672], to logits."""

        def on_frame_grid(flow: Tensor) -> Tensor:
            return resize(flow[:, 1:].mT.unflatten(2, GRIDS[1]), GRIDS[0]).flatten(2).mT

        frame, flow = (self.encode(*item) for item in enumerate(pictures))
        frame[:, 1:] += self.dense("hint", on_frame_grid(flow))
        x, count = torch.cat([frame, flow], 1), frame.shape[1]
        for layer in range(2):
            x = self.block(f"decoder_{layer}", x, heads=3, enhanced=True)
        x = torch.cat([x[:, 1:count], on_frame_grid(x[:, count:])], -1)
        x = self.dense("merge", self.norm("merge_norm", x, 1e-5))
        x = maps = F.pixel_shuffle(x.mT.unflatten(2, GRIDS[0]), 2)

        half = self.conv("down_2", torch.cat(pictures, 1), 2).relu()
        quarter = self.conv("across_4", self.conv("down_4", half, 2).relu()).relu()
        for name, detail in ("up_8", self.conv("down_8", quarter, 2).relu()), ("up_4", quarter):
            x = torch.cat([resize(x, detail.shape[2:]), detail], 1)
            branch = self.conv(f"{name}/second", self.conv(f"{name}/first", x).relu())
            x = (branch + self.conv(f"{name}/skip", x)).relu()
        x = self.conv("up_2", torch.cat([resize(x, half.shape[2:]), half], 1)).relu()
        fine, coarse = (
            resize(self.dense(name, y.movedim(1, -1)).movedim(-1, 1), pictures[0].shape[2:])
            for name, y in (("head", x), ("coarse", maps))
        )
        return fine + coarse

"""The Muon optimiser, batched by shape and with its rate on the device, to fit a CUDA graph."""

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.05


def orthogonalise(x: Tensor) -> Tensor:
    """Five Newton-Schulz steps, with the coefficients of Keller Jordan's Muon."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT * (x.shape[1] / x.shape[2]) ** 0.5
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.float()


class Muon:
    def __init__(self, matrices: list[Tensor], rate: Tensor) -> None:
        self.rate = rate
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        self.groups = [[each for each in matrices if each.shape == shape] for shape in shapes]
        self.momenta = [group[0].new_zeros(len(group), *group[0].shape) for group in self.groups]

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self.groups, self.momenta, strict=True):
            gradients = torch.stack([matrix.grad for matrix in group])
            momentum.lerp_(gradients, 1 - MOMENTUM)
            direction = orthogonalise(gradients.lerp(momentum, MOMENTUM)).nan_to_num().clamp(-1, 1)
            change = self.rate * (WEIGHT_DECAY * torch.stack(group) + direction)
            torch._foreach_sub_(group, change.unbind())

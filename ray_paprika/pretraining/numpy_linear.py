"""A linear layer for the paper's very large heads on a CPU.

NumPy's BLAS multiplies such matrices much faster than PyTorch's on some processors, and writing each weight
gradient into the same memory every step saves mapping a gigabyte afresh.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

LARGE_WEIGHTS = 4_000_000


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, rows: Tensor, weight: Tensor, bias: Tensor, gradient_memory: np.ndarray
    ) -> Tensor:
        context.save_for_backward(rows, weight)
        context.gradient_memory = gradient_memory
        result = _array(rows) @ _array(weight).T
        result += _array(bias)
        return torch.from_numpy(result)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (rows, weight), gradient = map(_array, context.saved_tensors), _array(upstream)
        of_weight = np.matmul(gradient.T, rows, out=context.gradient_memory)
        return torch.from_numpy(gradient @ weight), torch.from_numpy(of_weight), upstream.sum(0), None


class NumpyLinear(nn.Linear):
    """Gradients must be set to None between steps, as `zero_grad` does."""

    gradient_memory: np.ndarray | None = None

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cuda or torch.compiler.is_compiling():
            return super().forward(input)
        if self.gradient_memory is None:
            self.gradient_memory = np.empty(self.weight.shape, np.float32)
        return _Product.apply(input, self.weight, self.bias, self.gradient_memory)


def linear(inputs: int, outputs: int) -> nn.Linear:
    return (NumpyLinear if inputs * outputs >= LARGE_WEIGHTS else nn.Linear)(inputs, outputs)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()

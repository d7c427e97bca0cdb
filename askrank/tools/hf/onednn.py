"""oneDNN's int8 product, and quick checks that it suits this processor.

Only this module uses torch's undocumented operators. tests/tools/hf/test_int8.py pins them.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import torch
from torch import Tensor

Kernel: TypeAlias = Callable[[Tensor, torch.dtype], Tensor]
"""Multiplies rows of int8, which it overwrites, with fixed weights. The product is in floating point."""

_ZERO_POINT = 128
_NO_ACTIVATION: tuple[str, list[float], str] = ("none", [], "")
_TIMING_ROUNDS, _TIMING_SECONDS = 30, 0.5


def int8_kernel(weights: Tensor, scales: Tensor) -> Kernel:
    """Pack int8 weights, with a scale for each output. Each two neighbours in a row must sum to a byte."""
    pack = _as_matmul if _has_wide_sums() else _as_convolution
    return pack(weights, scales.float().flatten())


@cache
def int8_is_exact() -> bool:
    """Whether torch has the kernel here, and it is right even for the largest inputs."""
    weights, inputs = _trial_operands(rows=4, largest_weight=64)
    try:
        return _is_exact(int8_kernel(weights, torch.ones(len(weights))), weights, inputs)
    except (AttributeError, RuntimeError):
        return False


@cache
def int8_is_faster() -> bool:
    """Whether the kernel beats float32.

    Where oneDNN has no code for the processor, it is hundreds of times slower. One round that beats float32's
    best is enough, so that a busy machine gets the same answer as an idle one.
    """
    weights, inputs = _trial_operands(rows=128, largest_weight=64)
    kernel = int8_kernel(weights, torch.ones(len(weights)))
    float_weights, float_inputs = weights.float(), inputs.float()
    float_seconds = min(_seconds(lambda: float_inputs @ float_weights.T) for _ in range(5))
    deadline = time.perf_counter() + _TIMING_SECONDS
    for finished_rounds in range(_TIMING_ROUNDS):
        if _seconds(lambda: kernel(inputs, torch.float32)) < float_seconds:
            return True
        if finished_rounds > 1 and time.perf_counter() > deadline:
            break
    return False


@cache
def _has_wide_sums() -> bool:
    """Whether oneDNN uses VNNI or its like. Otherwise its 16-bit sums overflow on these operands."""
    weights, inputs = _trial_operands(rows=4, largest_weight=127)
    return _is_exact(_as_matmul(weights, torch.ones(len(weights))), weights, inputs)


def _as_matmul(weights: Tensor, scales: Tensor) -> Kernel:
    packed = torch.ops.onednn.qlinear_prepack(weights, [256, weights.shape[1]])
    operands = (1.0, _ZERO_POINT, packed, scales, torch.zeros(len(scales), dtype=torch.long), None)

    def kernel(rows: Tensor, dtype: torch.dtype) -> Tensor:
        multiply: Callable[..., Tensor] = torch.ops.onednn.qlinear_pointwise.default
        return multiply(_unsigned(rows), *operands, 1.0, 0, dtype, *_NO_ACTIVATION)

    return kernel


def _as_convolution(weights: Tensor, scales: Tensor) -> Kernel:
    """Compute the same product as a 1x1 convolution of a picture that is one pixel high.

    Without VNNI, oneDNN's matmul packs the weights again on every call, and for a few rows is three times
    slower.
    """
    width = weights.shape[1]
    geometry = ([1, 1], [0, 0], [1, 1], 1)  # stride, padding, dilation, groups
    filters = weights[:, :, None, None]
    packed = torch.ops.onednn.qconv_prepack(filters, scales, 1.0, _ZERO_POINT, *geometry, [1, width, 1, 256])
    operands = (1.0, _ZERO_POINT, packed, scales, torch.zeros(len(scales), dtype=torch.long), None)

    def kernel(rows: Tensor, dtype: torch.dtype) -> Tensor:
        convolve: Callable[..., Tensor] = torch.ops.onednn.qconv_pointwise.default
        pixels = _unsigned(rows).view(1, 1, -1, width).permute(0, 3, 1, 2)
        product = convolve(pixels, *operands, *geometry, 1.0, 0, torch.float32, *_NO_ACTIVATION)
        return product[0, :, 0].T.to(dtype)

    return kernel


def _unsigned(rows: Tensor) -> Tensor:
    # oneDNN takes signed inputs too, but is then thousands of times slower.
    return rows.view(torch.uint8).bitwise_xor_(_ZERO_POINT)


def _trial_operands(rows: int, largest_weight: int) -> tuple[Tensor, Tensor]:
    """Make weights and inputs that are all at one end of their range or the other."""
    random = torch.Generator().manual_seed(0)
    weights = torch.where(torch.rand(512, 512, generator=random) < 0.5, largest_weight, -largest_weight)
    inputs = torch.where(torch.rand(rows, 512, generator=random) < 0.5, 127, -128)
    return weights.to(torch.int8), inputs.to(torch.int8)


def _is_exact(kernel: Kernel, weights: Tensor, inputs: Tensor) -> bool:
    return torch.equal(kernel(inputs.clone(), torch.float32), inputs.float() @ weights.float().T)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started

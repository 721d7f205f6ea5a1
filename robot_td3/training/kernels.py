"""The few operations of the update that have a fused kernel.

Each is one step to a `TorchFunctionMode`, so a recording can choose its own kernel for it.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robot_td3.arrays import Floats

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8


def _kernel[F: Callable[..., Any]](function: F) -> F:
    @functools.wraps(function)
    def dispatch(*args: Any) -> Any:
        if torch.overrides.has_torch_function_unary(args[0]):
            return torch.overrides.handle_torch_function(dispatch, args[:1], *args)
        return function(*args)

    return cast(F, dispatch)


def has_fast_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16 natively. Emulated, it is slower than float32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()  # type: ignore[no-untyped-call]


@_kernel
def linear_relu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """relu(x @ weight + bias)"""
    if x.dtype == torch.bfloat16 and x.is_cpu and _FUSED_LINEAR:
        return cast(Tensor, _FUSED_LINEAR(x, weight.t(), bias, "relu", [], ""))
    return torch.addmm(bias, x, weight).relu_()


@_kernel
def relu_backward(gradient: Tensor, output: Tensor) -> Tensor:
    """`gradient` where the ReLU's `output` is positive, and zero elsewhere."""
    return cast(Tensor, _THRESHOLD_BACKWARD(gradient, output, 0))


def adam_step_sizes(rate: float, steps: NDArray[np.int64]) -> Floats:
    """The learning rate with both of Adam's bias corrections folded in, as in section 2 of its paper."""
    sizes: Floats = rate * np.sqrt(1 - ADAM_BETAS[1] ** steps) / (1 - ADAM_BETAS[0] ** steps)
    return sizes


@_kernel
def adam_step(values: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, size: Tensor) -> None:
    """One step of Adam, in place. `torch.optim` wraps this kernel in a second of imports."""
    torch._fused_adam_(
        [values],
        [gradient],
        [mean],
        [square],
        [],
        [_late_step(values.device)],
        lr=size.squeeze(),
        beta1=ADAM_BETAS[0],
        beta2=ADAM_BETAS[1],
        weight_decay=0.0,
        eps=ADAM_EPSILON,
        amsgrad=False,
        maximize=False,
    )


@functools.cache
def _late_step(device: torch.device) -> Tensor:
    """So late that the kernel's own bias corrections are 1."""
    return torch.tensor(1e6, device=device)


_FUSED_LINEAR = torch.ops.mkldnn._linear_pointwise.default if has_fast_bfloat16() else None
_THRESHOLD_BACKWARD = torch.ops.aten.threshold_backward.default

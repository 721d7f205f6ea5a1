"""The few operations of the update that have a fused kernel.

Each is one step to a `TorchFunctionMode`, so a recording can choose its own kernel for it.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _kernel(function: _Function) -> _Function:
    @functools.wraps(function)
    def dispatch(*args: Any) -> Any:
        if torch.overrides.has_torch_function_unary(args[0]):
            return torch.overrides.handle_torch_function(dispatch, args[:1], *args)
        return function(*args)

    return cast(_Function, dispatch)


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


@_kernel
def adam_step(
    values: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, step: Tensor, rate: Tensor
) -> None:
    """Adam's step number `step`, in place. `torch.optim` wraps this kernel in a second of imports."""
    torch._fused_adam_(
        [values],
        [gradient],
        [mean],
        [square],
        [],
        [step],
        lr=rate,
        beta1=ADAM_BETAS[0],
        beta2=ADAM_BETAS[1],
        weight_decay=0.0,
        eps=ADAM_EPSILON,
        amsgrad=False,
        maximize=False,
    )


_FUSED_LINEAR = torch.ops.mkldnn._linear_pointwise.default if has_fast_bfloat16() else None
_THRESHOLD_BACKWARD = torch.ops.aten.threshold_backward.default

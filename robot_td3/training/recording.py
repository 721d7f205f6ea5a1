"""Recording the update's torch calls on a tape, much as a CUDA graph captures them on a GPU."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from robot_td3.training.player import Op
from robot_td3.training.tape import Tape
from robot_td3.training.td3 import Lanes

_ELEMENTWISE = {
    op.name.lower(): op for op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MINIMUM, Op.LE, Op.SQRT, Op.TANH)
}
# These read no values. Everything on a tape is float32 already.
_VIEWS = {"__get__", "__len__", "chunk", "float", "narrow", "split_with_sizes", "t", "to", "unbind", "view"}


class Recording(TorchFunctionMode, Lanes):
    """While active, torch computes nothing. Each call is written down, and returns a placeholder."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape
        self.count = tape.lanes

    def map[T](self, function: Callable[[T], Tensor], items: Sequence[T]) -> list[Tensor]:
        results = []
        self._tape.meet()
        for index, item in enumerate(items):
            with self._tape.on_lane(index % self.count):
                results.append(function(item))
        self._tape.meet()
        return results

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if kwargs and any(kwargs.values()):
            raise NotImplementedError(f"{func.__name__} cannot be recorded with keyword arguments")
        return func(*args) if func.__name__ in _VIEWS else self._write(func.__name__, *args)

    def _write(self, name: str, *args: Any) -> Tensor:
        tape = self._tape
        match name, args:
            case _ if name in _ELEMENTWISE:
                return tape.each(_ELEMENTWISE[name], *args)
            case "clamp", (x, low, high):
                return tape.each(Op.MINIMUM, tape.each(Op.MAXIMUM, x, low), high)
            case "mm", (a, b):
                return tape.product(a, b)
            case "addmm", (bias, x, weight):
                return tape.product(x, weight, bias)
            case "linear_relu", (x, weight, bias):
                return tape.product(x, weight, bias, relu=True)
            case "relu_backward", (gradient, output):
                return tape.each(Op.RELU_BACKWARD, gradient, output)
            case "sum", (x,):
                return tape.product(tape.constant(1.0, 1, len(x)), x.view(-1, 1)).view(())
            case "sum", (x, 0):
                return tape.product(tape.constant(1.0, 1, len(x)), x).view(-1)
            case "full_like", (x, value):
                return tape.constant(value, *x.shape)
            case "cat", (parts, *rest):
                axis, shape = rest[0] if rest else 0, list(parts[0].shape)
                shape[axis] = sum(sizes := [part.shape[axis] for part in parts])
                whole = tape.new(*shape)
                for place, part in zip(torch.split(whole, sizes, axis), parts, strict=True):
                    tape.copy(place, part)
                return whole
            case "index_select", (x, 0, indices):
                return tape.add(Op.GATHER, tape.new(len(indices), x.shape[1]), x, indices)
            case "lerp_", (x, end, weight):
                return tape.add(Op.LERP, x, end, tape.constant(weight, 1))
            case "adam_step", _:
                return tape.add(Op.ADAM, *args)
        raise NotImplementedError(f"{name} cannot be recorded")

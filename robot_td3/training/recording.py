"""Recording a run of torch operations as an ONNX graph.

Torch's own exporters take seconds to import and trace, which is longer than a small robot takes to train.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.overrides import TorchFunctionMode

from robot_td3.training.kernels import ADAM_BETAS, ADAM_EPSILON

# Operations whose arguments are an ONNX operator's inputs, in the same order.
_OPERATORS = {
    "add": "Add",
    "add_": "Add",
    "clamp": "Clip",
    "div": "Div",
    "le": "LessOrEqual",
    "minimum": "Min",
    "mm": "MatMul",
    "mul": "Mul",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "t": "Transpose",
    "tanh": "Tanh",
}


class Recording(TorchFunctionMode):
    """While active, notes each torch call as ONNX nodes. A tensor changed in place gets a new name.

    Views do not follow such a change, so the recorded code must not use a view after its base has changed.
    """

    def __init__(self, inputs: Iterable[Tensor]) -> None:
        super().__init__()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        # Holding the tensors keeps their ids from being used again.
        self._names = {id(tensor): (f"input{index}", tensor) for index, tensor in enumerate(inputs)}
        self._inputs = [describe(name, tensor) for name, tensor in self._names.values()]

    def graph(self, outputs: Iterable[Tensor]) -> onnx.GraphProto:
        described = [describe(self._name(tensor), tensor) for tensor in outputs]
        needed = {output.name for output in described}
        nodes = []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        return helper.make_graph(nodes[::-1], "recording", self._inputs, described, constants)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        operation = func.__name__
        if kwargs and any(kwargs.values()) and operation != "split":
            raise NotImplementedError(f"{operation} cannot be recorded with keyword arguments")
        if operation == "adam_step":
            self._adam_step(*args)
        elif operation in ("split", "split_with_sizes", "unbind"):
            self._split(result, *args)
        elif isinstance(result, Tensor) and (result is not args[0] or operation.endswith("_")):
            self._bind(result, self._translate(operation, result, *args))
        return result

    def _translate(self, operation: str, result: Tensor, *args: Any) -> str:
        node = self._node
        match operation, args:
            case _ if operation in _OPERATORS:
                return node(_OPERATORS[operation], *args)
            case "addmm", (bias, x, weight):
                return node("Gemm", x, weight, bias)
            case "linear_relu", (x, weight, bias):
                return node("Relu", node("Gemm", x, weight, bias))
            case "relu_backward", (gradient, output):
                # A hard sigmoid this steep is a step, and its kernel is six times as fast as Sign's.
                return node("Mul", gradient, node("HardSigmoid", output, alpha=1e38, beta=0.0))
            case "sum", (x,):
                return node("ReduceSum", x, keepdims=0)
            case "sum", (x, 0):
                # A product with ones is five times as fast as ReduceSum.
                return node("MatMul", np.ones(len(x), np.float32), x)
            case "cat", (parts, *axis):
                return node("Concat", *parts, axis=axis[0] if axis else 0)
            case "view", (x, _):
                return node("Reshape", x, np.array(result.shape))
            case "narrow", (x, axis, start, length):
                return node("Slice", x, np.array([start]), np.array([start + length]), np.array([axis]))
            case "index_select", (x, axis, indices):
                return node("Gather", x, indices, axis=axis)
            case "float", (x,):
                return node("Cast", x, to=onnx.TensorProto.FLOAT)
            case "full_like", _:
                return self._name(result.numpy())
            case "lerp_", (start, end, weight):
                return self._lerp(start, end, weight)
        raise NotImplementedError(f"{operation} cannot be recorded")

    def _split(self, parts: Sequence[Tensor], whole: Tensor, _: object = None, axis: int = 0) -> None:
        unbound = parts[0].ndim < whole.ndim
        sizes = np.array([1 if unbound else part.shape[axis] for part in parts])
        names = [f"value{len(self._nodes)}.{index}" for index in range(len(parts))]
        self._nodes.append(
            helper.make_node("Split", [self._name(whole), self._name(sizes)], names, axis=axis)
        )
        for part, name in zip(parts, names, strict=True):
            self._bind(part, self._node("Squeeze", name, np.array([axis])) if unbound else name)

    def _adam_step(
        self, values: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, step: Tensor, rate: Tensor
    ) -> None:
        """ONNX Runtime has no Adam kernel. The bias corrections are applied to scalars, to save passes."""
        node = self._node
        self._bind(mean, self._lerp(mean, gradient, 1 - ADAM_BETAS[0]))
        self._bind(square, self._lerp(square, node("Mul", gradient, gradient), 1 - ADAM_BETAS[1]))
        first, second = (node("Sub", 1.0, node("Pow", beta, step)) for beta in ADAM_BETAS)
        root = node("Sqrt", second)
        direction = node("Div", mean, node("Add", node("Sqrt", square), node("Mul", root, ADAM_EPSILON)))
        size = node("Div", node("Mul", rate, root), first)
        self._bind(values, node("Sub", values, node("Mul", direction, size)))

    def _lerp(self, start: Any, end: Any, weight: float) -> str:
        return self._node("Add", start, self._node("Mul", self._node("Sub", end, start), weight))

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        name = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, [self._name(x) for x in inputs], [name], **attributes))
        return name

    def _bind(self, tensor: Tensor, name: str) -> None:
        self._names[id(tensor)] = name, tensor

    def _name(self, value: Any) -> str:
        """The name of a recorded tensor, or of a new constant."""
        if isinstance(value, str):
            return value
        if isinstance(value, Tensor):
            return self._names[id(value)][0]
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name


def describe(name: str, tensor: Tensor, *leading: str) -> onnx.ValueInfoProto:
    """The ONNX type of `tensor`, behind any `leading` axes of unknown length."""
    kind = onnx.TensorProto.INT64 if tensor.dtype == torch.int64 else onnx.TensorProto.FLOAT
    return helper.make_tensor_value_info(name, kind, [*leading, *tensor.shape])

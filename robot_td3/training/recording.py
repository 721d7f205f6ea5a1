"""Recording a run of torch operations as an ONNX graph.

Torch's own exporters take seconds to import and trace, which is longer than a small robot takes to train.
"""

import itertools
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
    "clamp": "Clip",
    "div": "Div",
    "le": "LessOrEqual",
    "matmul": "MatMul",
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

    def __init__(self, inputs: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._sections: list[list[onnx.NodeProto]] = [[]]
        self._constants: dict[tuple[object, ...], onnx.TensorProto] = {}
        self._computed: dict[tuple[object, ...], str] = {}  # So that a section computes nothing twice.
        self._numbers = itertools.count()
        self._types: dict[str, onnx.ValueInfoProto] = {}
        self._names: dict[int, tuple[str, Tensor]] = {}  # Holding the tensors keeps their ids in use.
        for name, tensor in inputs.items():
            self._bind(tensor, name)

    def new_section(self) -> int:
        """What follows goes into a graph of its own. Returns that graph's index."""
        self._sections.append([])
        self._computed.clear()
        return len(self._sections) - 1

    def graphs(self, results: Iterable[Tensor]) -> list[onnx.GraphProto]:
        """A graph for each section, which gives only what `results` or later sections need."""
        wanted = dict.fromkeys(map(self.name, results))
        graphs = []
        for section in reversed(self._sections):
            made = {name for node in section for name in node.output}
            outputs = [name for name in wanted if name in made]
            needed, nodes = dict.fromkeys(outputs), []
            for node in reversed(section):
                if needed.keys() & node.output:
                    needed |= dict.fromkeys(node.input)
                    nodes.append(node)
            inputs = [name for name in needed if name in self._types and name not in made]
            wanted |= dict.fromkeys(inputs)
            constants = [constant for constant in self._constants.values() if constant.name in needed]
            ends = [self._types[name] for name in inputs], [self._types[name] for name in outputs]
            graphs.append(helper.make_graph(nodes[::-1], "section", *ends, constants))
        return graphs[::-1]

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        operation = func.__name__
        if kwargs and any(kwargs.values()):
            raise NotImplementedError(f"{operation} cannot be recorded with keyword arguments")
        if operation in ("adam_step", "lerp_"):
            self.change(func, *args)
        elif operation in ("chunk", "split_with_sizes", "unbind"):
            self._split(result, *args)
        elif isinstance(result, Tensor) and result is not args[0]:
            self._bind(result, self._translate(operation, result, *args))
        return result

    def change(self, kernel: Callable[..., Any], *args: Any) -> None:
        """Note one of the two operations that work in place."""
        if kernel.__name__ == "adam_step":
            self._adam_step(*args)
        else:
            self._bind(args[0], self._lerp(*args))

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
            case "view", (x, *_):
                return node("Reshape", x, np.array(result.shape))
            case "narrow", (x, axis, start, length):
                return node("Slice", x, np.array([start]), np.array([start + length]), np.array([axis]))
            case "index_select", (x, axis, indices):
                return node("Gather", x, indices, axis=axis)
            case "float", (x,):
                return node("Cast", x, to=onnx.TensorProto.FLOAT)
            case "full_like", _:
                return node("Identity", result.numpy())
        raise NotImplementedError(f"{operation} cannot be recorded")

    def _split(self, parts: Sequence[Tensor], whole: Tensor, _: object = None, axis: int = 0) -> None:
        unbound = parts[0].ndim < whole.ndim
        if len(parts) == 1 and not unbound:
            self._bind(parts[0], self.name(whole))
            return
        sizes = np.array([1 if unbound else part.shape[axis] for part in parts])
        names = [f"value{next(self._numbers)}" for _ in parts]
        self._sections[-1].append(
            helper.make_node("Split", [self.name(whole), self.name(sizes)], names, axis=axis)
        )
        for part, name in zip(parts, names, strict=True):
            self._bind(part, self._node("Squeeze", name, np.array([axis])) if unbound else name)

    def _adam_step(
        self, values: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, size: Tensor
    ) -> None:
        """ONNX Runtime has no Adam kernel."""
        node = self._node
        self._bind(mean, self._lerp(mean, gradient, 1 - ADAM_BETAS[0]))
        self._bind(square, self._lerp(square, node("Mul", gradient, gradient), 1 - ADAM_BETAS[1]))
        direction = node("Div", mean, node("Add", node("Sqrt", square), ADAM_EPSILON))
        self._bind(values, node("Sub", values, node("Mul", direction, size)))

    def _lerp(self, start: Any, end: Any, weight: float) -> str:
        return self._node("Add", start, self._node("Mul", self._node("Sub", end, start), weight))

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [self.name(x) for x in inputs]
        key = (operator, *names, *attributes.items())
        if key not in self._computed:
            self._computed[key] = name = f"value{next(self._numbers)}"
            self._sections[-1].append(helper.make_node(operator, names, [name], **attributes))
        return self._computed[key]

    def _bind(self, tensor: Tensor, name: str) -> None:
        self._names[id(tensor)] = name, tensor
        self._types[name] = describe(name, tensor)

    def name(self, value: Any) -> str:
        """The present name of a recorded tensor, or the name of a constant."""
        if isinstance(value, str):
            return value
        if isinstance(value, Tensor):
            return self._names[id(value)][0]
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant{len(self._constants)}")
        return self._constants[key].name


def describe(name: str, tensor: Tensor, *leading: str) -> onnx.ValueInfoProto:
    """The ONNX type of `tensor`, behind any `leading` axes of unknown length."""
    kind = onnx.TensorProto.INT64 if tensor.dtype == torch.int64 else onnx.TensorProto.FLOAT
    return helper.make_tensor_value_info(name, kind, [*leading, *tensor.shape])

"""ReLU networks on flat parameters, with the backward pass written out.

Autograd's bookkeeping costs more than the arithmetic of networks this small, and cannot be recorded.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from robot_td3.training.kernels import linear_relu, relu_backward


class Architecture:
    """Where each layer's weight, of shape (inputs, outputs), and bias lie in a flat vector."""

    def __init__(self, widths: Sequence[int], hidden_dtype: torch.dtype = torch.float32) -> None:
        self.shapes = list(pairwise(widths))
        self.hidden_dtype = hidden_dtype
        self.sizes = [size for inputs, outputs in self.shapes for size in (inputs * outputs, outputs)]

    def initial(self, generator: torch.Generator) -> Tensor:
        """Parameters drawn as `torch.nn.Linear` draws them."""
        layers = [
            (2 * torch.rand((inputs + 1) * outputs, generator=generator) - 1) / math.sqrt(inputs)
            for inputs, outputs in self.shapes
        ]
        return torch.cat(layers)

    def unpack(self, parameters: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Views of the weights and of the biases."""
        parts = parameters.split_with_sizes(self.sizes)
        return [w.view(shape) for w, shape in zip(parts[::2], self.shapes, strict=True)], list(parts[1::2])


class Network:
    """A network as its parameters stand now. Make another once they have changed."""

    def __init__(self, architecture: Architecture, parameters: Tensor) -> None:
        weights, biases = architecture.unpack(parameters)
        self._dtype = dtype = architecture.hidden_dtype
        # The output layer is always float32: bfloat16 cannot tell a value of 200 from 200.4.
        self._weights = [*(weight.to(dtype) for weight in weights[:-1]), weights[-1]]
        self._biases = [*(bias.to(dtype) for bias in biases[:-1]), biases[-1]]

    def __call__(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The output, and each layer's input for a backward pass."""
        inputs = [x.to(self._dtype)]
        for weight, bias in zip(self._weights[:-1], self._biases[:-1], strict=True):
            inputs.append(linear_relu(inputs[-1], weight, bias))
        return torch.addmm(self._biases[-1], inputs[-1].float(), self._weights[-1]), inputs

    def parameter_gradient(self, inputs: list[Tensor], output_gradient: Tensor) -> Tensor:
        pieces = []
        for x, gradient in zip(inputs, self._backward(inputs, output_gradient), strict=True):
            pieces += [torch.mm(x.t(), gradient).view(-1), gradient.sum(0)]
        return torch.cat(pieces).float()

    def input_gradient(self, inputs: list[Tensor], output_gradient: Tensor) -> Tensor:
        gradient = self._backward(inputs, output_gradient)[0]
        return torch.mm(gradient, self._weights[0].to(self._dtype).t()).float()

    def _backward(self, inputs: list[Tensor], output_gradient: Tensor) -> list[Tensor]:
        """The gradient at each layer's output, before its ReLU."""
        gradients = [output_gradient.to(self._dtype)]
        for weight, x in zip(self._weights[:0:-1], inputs[:0:-1], strict=True):
            gradients.append(relu_backward(torch.mm(gradients[-1], weight.to(self._dtype).t()), x))
        return gradients[::-1]

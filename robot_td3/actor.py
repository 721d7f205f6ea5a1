"""The deterministic actor, in NumPy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from robot_td3.arrays import Floats
from robot_td3.settings import Settings

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda x: np.maximum(x, 0.0, out=x),
    "tanh": np.tanh,
    "elu": lambda x: np.maximum(x, 0.0) + np.expm1(np.minimum(x, 0.0)),
}


class Form(Settings):
    """What lies around the layers. The defaults are our own learner's, and imported actors need the rest."""

    input_clip: Annotated[float, Field(gt=0)] | None = None
    """On the normalized observation."""
    hidden: Literal["relu", "tanh", "elu"] = "relu"
    output_clip: Annotated[float, Field(gt=0)] | None = None
    squash: bool = True
    """Whether tanh comes last."""


class Actor:
    """A network: observations in, actions within [-1, 1] out.

    Each weight has the shape (inputs, outputs). Observations become `(observation - mean) / std` first.
    Values are stored as float32 and computed in float64, so that a log replays alike on any processor.
    """

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        mean: ArrayLike,
        std: ArrayLike,
        form: Form | None = None,
    ) -> None:
        self.form = form or Form()
        self.weights = [np.array(weight, np.float32, order="C") for weight in weights]
        self.biases = [np.array(bias, np.float32) for bias in biases]
        self.mean = np.array(mean, np.float32)
        self.std = np.array(std, np.float32)
        sizes = [self.mean.size, *(bias.size for bias in self.biases)]
        shapes = list(zip(sizes, sizes[1:], strict=False))  # noqa: RUF007
        if not shapes or [w.shape for w in self.weights] != shapes or self.std.shape != self.mean.shape:
            raise ValueError("the actor's layers do not fit one another")
        layers = [
            (weight.astype(np.float64), bias.astype(np.float64))
            for weight, bias in zip(self.weights, self.biases, strict=True)
        ]
        # Folding the normalizer into the first layer saves two operations a tick.
        reach = (self.form.input_clip or np.inf) * self.std.astype(np.float64)
        self._lowest, self._highest = self.mean - reach, self.mean + reach
        first = layers[0][0] / self.std[:, None]
        layers[0] = (first, layers[0][1] - self.mean @ first)
        *self._hidden, self._last = layers

    @property
    def observation_size(self) -> int:
        return self.mean.size

    @property
    def action_size(self) -> int:
        return self.biases[-1].size

    def __call__(self, observation: NDArray[np.floating[Any]]) -> Floats:
        """Act on one observation or a batch of them."""
        form, activate = self.form, _ACTIVATIONS[self.form.hidden]
        x: Any = observation.clip(self._lowest, self._highest) if form.input_clip else observation
        for weight, bias in self._hidden:
            x = x.dot(weight)
            x += bias
            x = activate(x)
        weight, bias = self._last
        output: Floats = x.dot(weight) + bias
        if form.output_clip:
            output = output.clip(-form.output_clip, form.output_clip)
        return np.tanh(output) if form.squash else output

    def to_tensors(self) -> dict[str, NDArray[Any]]:
        tensors = {"normalizer.mean": self.mean, "normalizer.std": self.std}
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            tensors |= {f"actor.{index}.weight": weight, f"actor.{index}.bias": bias}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray[Any]], form: Form | None = None) -> Actor:
        layers = range(sum(name.startswith("actor.") for name in tensors) // 2)
        return cls(
            [tensors[f"actor.{index}.weight"] for index in layers],
            [tensors[f"actor.{index}.bias"] for index in layers],
            tensors["normalizer.mean"],
            tensors["normalizer.std"],
            form,
        )

"""A physical parameter's range, as users write it: `0.5`, `[0.4, 0.6]`, `[0.01, 1, "log-uniform"]`,
or any of those as the `scale` of a `value`."""

from statistics import NormalDist
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

Shape = Literal["uniform", "log-uniform", "normal"]
Spread = tuple[float, float, Shape]

_BELL = NormalDist(0.5, 1 / 6)
"""Cut off at the range's ends, three deviations out, because the supervisor counts on those."""


def fixed(value: float) -> Spread:
    return value, value, "uniform"


def quantile(spread: Spread, share: float) -> float:
    """The value below which this share of the draws lies."""
    low, high, shape = spread
    if shape == "log-uniform":
        return float(low * (high / low) ** share)
    if shape == "normal":
        share = _BELL.inv_cdf(_BELL.cdf(0) + share * (_BELL.cdf(1) - _BELL.cdf(0)))
    return low + (high - low) * share


def nominal(spread: Spread) -> float:
    return quantile(spread, 0.5)


def _complete(written: Any) -> Any:
    if isinstance(written, dict):
        if written.keys() == {"value", "scale"} and not isinstance(written["scale"], dict):
            low, high, *shape = _complete(written["scale"])
            if all(type(each) in (int, float) for each in (written["value"], low, high)):
                return *sorted([low * written["value"], high * written["value"]]), *shape
        raise ValueError("a scaled range is written {value = 0.5, scale = [0.8, 1.2]}")
    if not isinstance(written, list | tuple):
        return fixed(written)
    if len(written) not in (2, 3):
        raise ValueError("a range is [low, high], and may name its distribution after those")
    return *written[:2], str(written[2]).lower() if len(written) == 3 else "uniform"


def _check(spread: Spread) -> Spread:
    low, high, shape = spread
    if low > high:
        raise ValueError(f"a range is [low, high], and {low} is above {high}")
    if shape == "log-uniform" and low <= 0:
        raise ValueError("a log-uniform range must lie above zero")
    return spread


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Range = Annotated[Spread, BeforeValidator(_complete), AfterValidator(_check)]
PositiveRange = Annotated[
    tuple[Positive, Positive, Shape], BeforeValidator(_complete), AfterValidator(_check)
]
NonNegativeRange = Annotated[
    tuple[NonNegative, NonNegative, Shape], BeforeValidator(_complete), AfterValidator(_check)
]

"""The boundary between the learner and whatever it learns: environments, a judge and a policy file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from gymnasium.vector import VectorEnv

from robot_td3.actor import Actor


@dataclass(frozen=True)
class Score:
    """How an actor did without exploration noise."""

    mean_return: float
    success_rate: float | None
    rank: tuple[float, ...]
    """The actor with the highest rank is kept."""
    good: bool
    """Reliably good: training stops here by default."""
    details: Mapping[str, float] = field(default_factory=dict)
    """Further figures for the metrics."""


class Problem(Protocol):
    """Must survive pickling, because worker processes make their own environments."""

    def make_envs(self, count: int) -> VectorEnv[Any, Any, Any]:
        """Environments with flat observations, bounded Box actions and same-step autoreset."""

    def validate(self, actor: Actor, seed: int) -> Score:
        """Score `actor`, whose outputs lie within [-1, 1]."""

    def save(self, actor: Actor, path: Path) -> None:
        """Write the policy file, atomically."""

"""A trial of our learner: the whole of `fit`, with its checkpoint and metrics, under the common judge."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv

from benchmarks.peers.cases import FURUTA, Trial
from benchmarks.peers.watches import Watch
from robot_td3.actor import Actor
from robot_td3.evaluation.preparation import load_setup
from robot_td3.train_settings import GymSettings
from robot_td3.training.gym_problem import GymProblem
from robot_td3.training.problem import Problem, Score
from robot_td3.training.robot_problem import RobotProblem


@dataclass
class Watched:
    problem: Problem
    watch: Watch
    checks: int = 0

    def make_envs(self, count: int) -> VectorEnv[Any, Any, Any]:
        return self.problem.make_envs(count)

    def validate(self, actor: Actor, seed: int) -> Score:
        self.checks += 1
        done = self.watch.done(self.checks * self.watch.every_steps, actor)
        return Score(0.0, None, (-self.checks,), good=done)

    def save(self, actor: Actor, path: Path) -> None:
        self.problem.save(actor, path)


def run(trial: Trial, watch: Watch) -> None:
    from robot_td3.training.trainer import fit  # Not at the top: workers import this module.

    settings = GymSettings.model_validate({**(trial.table or {}), "validate_every_steps": watch.every_steps})
    watch.start()
    problem = (
        RobotProblem(load_setup(FURUTA)) if trial.env == FURUTA else GymProblem.find(trial.env, settings)
    )
    # Validation begins with the updates, so the checks due before them never come.
    watched = Watched(problem, watch, settings.random_steps // watch.every_steps)
    with tempfile.TemporaryDirectory() as out:
        fit(watched, settings, Path(out), seed=trial.seed, progress=False)

"""A run for a test to kill. Its clock counts the env's steps, and it prints each reading."""

import sys
from pathlib import Path

from robot_td3.training.trainer import fit
from tests.training.toy import Aim, toy_problem

INTERVAL_STEPS = 192


def run(out, steps, clock=lambda: Aim.steps_taken, resume=False):
    """The buffer is small, so that it has wrapped around by the time of the kill."""
    overrides = "buffer_steps=300", "normalize_observations=true", "average_updates=50", "n_step=2"
    problem = toy_problem(
        f"steps={steps}", f"checkpoint_every_s={INTERVAL_STEPS}", "validate_every_steps=999999", *overrides
    )
    return fit(problem, problem.settings, Path(out), seed=3, resume=resume, progress=False, clock=clock)


def announced():
    print(Aim.steps_taken, flush=True)
    return Aim.steps_taken


if __name__ == "__main__":
    run(sys.argv[1], 500_000, announced)

"""What each aid to transfer earns on the Furuta pendulum: the defaults, then each aid switched the other way.

Every run takes the same number of steps. Its last policy is scored on the robot that it trained on, and on
one outside its training ranges, as a real rig would be.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.ablation import Latest
from robot_td3.evaluation.preparation import load_setup
from robot_td3.evaluation.results import Evaluation, summarize
from robot_td3.evaluation.simulated import run_episodes
from robot_td3.policy import Policy, load_policy
from robot_td3.training.trainer import fit

VARIANTS = {
    "defaults": [],
    "no normalization": ["train.normalize_observations=false"],
    "no history": [f"task.observe.{term}.history=1" for term in (2, 3, 4)],
    "1-step returns": ["train.n_step=1"],
    "smoothness penalty": ["train.smoothness_penalty=0.2"],
}
SLOW_LINK = ["sim.delay_s=[0.02,0.025]"]


def score(policy: Policy, overrides: list[str], episodes: int) -> Evaluation:
    setup = load_setup("furuta", overrides)
    return summarize(run_episodes(setup, lambda *_: policy.propose, range(episodes), run_on=False))


def trial(overrides: list[str], seed: int, steps: int, episodes: int) -> tuple[float, float, float, float]:
    setup = load_setup("furuta", [*overrides, f"train.steps={steps}", f"train.validate_every_steps={steps}"])
    with tempfile.TemporaryDirectory() as out:
        policy = load_policy(
            fit(Latest(setup), setup.config.train, Path(out), seed=seed, progress=False).policy
        )
    usual, slow = (score(policy, overrides + change, episodes) for change in ([], SLOW_LINK))
    return 100 * usual.success_rate, usual.mean_return, 100 * slow.success_rate, 100 * usual.roughness


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.transfer", description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--steps", type=int, default=48_000)
    parser.add_argument("--episodes", type=int, default=48)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    arguments = parser.parse_args()
    print("Mean ± standard error of: success %, return, success % with 20-25 ms of delay, roughness %")
    for name in arguments.variants:
        seeds = range(arguments.seeds)
        rows = np.array([trial(VARIANTS[name], seed, arguments.steps, arguments.episodes) for seed in seeds])
        errors = rows.std(axis=0) / max(1, len(rows) - 1) ** 0.5
        cells = (f"{mean:6.1f} ± {error:4.1f}" for mean, error in zip(rows.mean(axis=0), errors, strict=True))
        print(f"{name:19}", *cells, flush=True)


if __name__ == "__main__":
    main()

"""The default settings on two PyBullet locomotion tasks, against Stable-Baselines3's published TD3 scores.

Needs `pip install pybullet-envs-gymnasium`. Runs stay in `--out`, and a second call resumes them.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

from robot_td3.training.gym_evaluation import evaluate_gym
from robot_td3.training.gym_problem import train_gym

PUBLISHED = {"HalfCheetah": 2774, "Hopper": 2429}
"""After 1,000,000 steps."""


def final_score(arguments: argparse.Namespace, robot: str, seed: int) -> float:
    """The saved policy's mean return in fresh episodes."""
    env_id, out = f"pybullet_envs_gymnasium:{robot}BulletEnv-v0", arguments.out / f"{robot}-{seed}"
    result = train_gym(
        env_id, out, overrides=arguments.set, seed=seed, resume=True, device=arguments.device, progress=False
    )
    score = evaluate_gym(result.policy, env_id=env_id, episodes=arguments.episodes, seed=0).mean_return
    print(
        f"{robot}, seed {seed}: {score:.0f} after {result.env_steps} steps, {result.wall_s:.0f} s", flush=True
    )
    return score


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scores", description=__doc__)
    parser.add_argument("--robots", nargs="+", choices=PUBLISHED, default=PUBLISHED)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side")
    parser.add_argument("--set", action="append", default=[], metavar="train.KEY=VALUE")
    parser.add_argument("--out", type=Path, default=Path("runs/scores"))
    arguments = parser.parse_args()
    robots, seeds = zip(*product(arguments.robots, range(arguments.seeds)), strict=True)
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        scores = list(zip(robots, pool.map(partial(final_score, arguments), robots, seeds), strict=True))
    for robot in arguments.robots:
        mean = fmean(score for name, score in scores if name == robot)
        print(f"{robot}: mean {mean:.0f}, published {PUBLISHED[robot]}")


if __name__ == "__main__":
    main()

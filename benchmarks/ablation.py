"""DDPG, TD3, and TD3 without each of its three changes, on the Furuta pendulum. Draws docs/ablation.png."""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from robot_td3.actor import Actor
from robot_td3.arrays import Floats
from robot_td3.evaluation.preparation import load_setup
from robot_td3.policy import Setup, load_policy
from robot_td3.training.checkpoint import Checkpoint
from robot_td3.training.networks import Network
from robot_td3.training.problem import Score
from robot_td3.training.robot_problem import RobotProblem
from robot_td3.training.td3 import TD3
from robot_td3.training.trainer import fit
from robot_td3.training.transitions import Layout

VARIANTS = {
    "TD3": [],
    "no second critic": ["train.critics=1"],
    "no delay": ["train.policy_delay=1"],
    "no smoothing": ["train.target_noise=0"],
    "DDPG": ["train.critics=1", "train.policy_delay=1", "train.target_noise=0"],
}
# The robot's own sizes and rates, with the paper's targets and none of the later aids to stability.
PLAIN = [
    "train.n_step=1",
    "train.average_updates=0",
    "train.learning_rate_decay=0",
    "train.target_noise=0.2",
    "train.target_noise_clip=0.5",
    "train.updates_per_step=0.25",
    "train.validate_every_steps=1000000",
]
POINTS = range(8_000, 64_001, 8_000)
EPISODES = 16


class Latest(RobotProblem):
    """Keeps the latest actor, however it scores."""

    def validate(self, actor: Actor, seed: int) -> Score:
        return Score(0.0, None, (0.0,), good=False)


def measure(out: Path, setup: Setup) -> tuple[float, float, float]:
    """Without noise: the return of an episode, the first critic's mean estimate, and the true mean."""
    actor, settings = load_policy(out / "policy.safetensors").actor, setup.config.train
    visited, rewards, going = [], [], []
    with closing(Latest(setup).make_envs(EPISODES)) as envs:
        observations, _ = envs.reset(seed=0)
        for _ in range(setup.config.episode_ticks):
            actions = actor(observations)
            visited.append(np.concatenate([(observations - actor.mean) / actor.std, actions], axis=1))
            observations, reward, terminated, _, _ = envs.step(actions)
            rewards.append(reward)
            going.append(~terminated)
    first_episode = np.cumprod([np.ones(EPISODES), *going[:-1]], axis=0)
    true = np.zeros((len(rewards) + 1, EPISODES))
    for tick in reversed(range(len(rewards))):
        true[tick] = rewards[tick] + settings.discount * going[tick] * true[tick + 1]

    early = len(rewards) // 2  # Later states have too little future left to measure their return.
    layout = Layout(actor.observation_size, actor.action_size)
    values = Checkpoint.read(out / "checkpoint.safetensors").tensors["critic0.values"]
    critic = Network(TD3(settings, layout).critic, torch.from_numpy(values))
    estimates, _ = critic(torch.from_numpy(np.concatenate(visited[:early])).float())
    return (first_episode * rewards).sum(axis=0).mean(), estimates.mean().item(), true[:early].mean()


def curve(overrides: list[str], seed: int) -> list[tuple[float, float, float]]:
    points = []
    with tempfile.TemporaryDirectory() as out:
        for steps in POINTS:
            setup = load_setup("furuta", [*PLAIN, *overrides, f"train.steps={steps}"])
            fit(Latest(setup), setup.config.train, Path(out), seed=seed, resume=True, progress=False)
            whole = load_setup("furuta", [*PLAIN, f"task.training_episode_s={setup.config.task.episode_s}"])
            points.append(measure(Path(out), whole))
    return points


def draw(curves: dict[str, Floats], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5), layout="constrained")
    rows = figure.subplots(2, len(curves), sharex=True, sharey="row")
    for (name, seeds), top, bottom in zip(curves.items(), *rows, strict=True):
        lines = (top, "return", "C2"), (bottom, "critic's estimate", "C3"), (bottom, "true", "C0")
        for (axes, label, colour), values in zip(lines, seeds.T, strict=True):
            thousands = np.array(POINTS) / 1000
            axes.plot(thousands, values.mean(axis=1), colour, label=label)
            axes.fill_between(
                thousands, values.min(axis=1), values.max(axis=1), color=colour, alpha=0.15, lw=0
            )
        top.set_title(name)
        bottom.set_xlabel("thousand steps")
    rows[0, 0].set_ylabel("episode return")
    rows[1, 0].set_ylabel("discounted return")
    rows[1, 0].legend(loc="upper left", frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("docs/ablation.png"))
    arguments = parser.parse_args()
    curves = {}
    for name, overrides in VARIANTS.items():
        curves[name] = seeds = np.array([curve(overrides, seed) for seed in range(arguments.seeds)])
        returns, bias = seeds[:, -3:, 0].mean(axis=1), (seeds[..., 1] - seeds[..., 2]).mean(axis=1)
        print(
            f"{name:17} return at the last three points {returns.mean():4.0f} ± {returns.std():3.0f}; "
            f"estimate less truth, throughout, {bias.mean():+5.1f} ± {bias.std():.1f}",
            flush=True,
        )
    draw(curves, arguments.out)


if __name__ == "__main__":
    main()

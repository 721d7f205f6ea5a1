"""A replay buffer of a million HalfCheetah-sized steps: its memory, and the rate of training as it fills."""

import argparse
import os
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import torch

from robot_td3.train_settings import TrainSettings
from robot_td3.training.engines import Plan
from robot_td3.training.learner import Learner
from robot_td3.training.transitions import Layout

STEPS, PIECE = 1_000_000, 1_000
LAYOUT = Layout(state_size=26, action_size=6)
ROUND_CYCLES = 16


def resident_bytes() -> int:
    """Linux only."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def fill(learner: Learner, steps: int) -> None:
    rows = np.random.default_rng(0).uniform(0, 0.5, (PIECE, LAYOUT.width)).astype(np.float32)
    for _ in range(steps // PIECE):
        learner.remember(rows)


def updates_per_s(learner: Learner) -> float:
    """Drawing and updating take turns here. In a run they overlap, which hides the drawing."""
    started_s = time.perf_counter()
    learner.engine.start(learner.draw(ROUND_CYCLES, 0, 0))
    learner.finish(2 * ROUND_CYCLES, 0)
    return 2 * ROUND_CYCLES / (time.perf_counter() - started_s)


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks.buffer", description=__doc__).parse_args()
    torch.set_num_threads(1)
    settings = TrainSettings(steps=STEPS, buffer_steps=STEPS)  # Small networks, where drawing weighs most.
    before = resident_bytes()
    full = Learner(settings, LAYOUT, Plan.choose(settings, "cpu"), seed=0)
    fill(full, STEPS)
    used = resident_bytes() - before
    # Two observations, an action and a reward in float32, and one byte for whether the episode ended.
    raw = STEPS * (4 * (2 * LAYOUT.state_size + LAYOUT.action_size + 1) + 1)
    print(f"Memory: {used / 2**20:.0f} MiB for {raw / 2**20:.0f} MiB of data, {used / raw:.2f} times")

    fresh = Learner(settings, LAYOUT, Plan.choose(settings, "cpu"), seed=0)
    fill(fresh, 5 * PIECE)
    with closing(fresh.engine), closing(full.engine):
        rounds = [(updates_per_s(fresh), updates_per_s(full)) for _ in range(200)]
    early, late = map(median, zip(*rounds, strict=True))
    print(
        f"Updates a second: {early:.0f} with 5,000 steps, {late:.0f} when full, {1 - late / early:.1%} slower"
    )


if __name__ == "__main__":
    main()

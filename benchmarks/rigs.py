"""What the benchmarks of the control loop share."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from robot_td3.actor import Actor
from robot_td3.config import load_config
from robot_td3.policy import Policy, Setup

COMMAND = [sys.executable, "-m", "robot_td3"]


def resting_policy(folder: Path, rate_hz: float) -> tuple[Path, Policy]:
    """A Furuta policy of the usual size whose commands are tiny: a full tick's work, at any rate."""
    setup, generator = Setup(load_config("furuta", [f"rate_hz={rate_hz}"])), np.random.default_rng(0)
    sizes = [setup.observer(1).size, 64, 64, 1]
    weights = [generator.normal(0, 0.03, shape) for shape in pairwise(sizes)]
    actor = Actor(weights, [np.zeros(size) for size in sizes[1:]], np.zeros(sizes[0]), np.ones(sizes[0]))
    path, policy = folder / f"resting-{rate_hz:g}.safetensors", Policy(setup, actor)
    policy.save(path)
    return path, policy


def parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def show(figures: Mapping[str, Any]) -> None:
    print(json.dumps(figures, indent=2), flush=True)


def call(*words: object) -> dict[str, Any]:
    """The command's JSON, with the whole process's time as `process_s`."""
    start_s = time.perf_counter()
    done = subprocess.run([*COMMAND, *map(str, words), "--json"], capture_output=True, text=True, check=False)
    if not done.stdout:
        raise SystemExit(done.stderr)
    return {**json.loads(done.stdout), "process_s": round(time.perf_counter() - start_s, 2)}


def pick(figures: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: figures[name] for name in names}

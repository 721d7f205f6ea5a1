"""Time and peak memory of each interface, at its usual size and ten times that.

python -m benchmarks.sizes POLICY
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium

import robot_td3  # noqa: F401 (registers the envs)
from benchmarks.rigs import COMMAND, parser, show

_ENV = "robot_td3/Furuta-v0"


def command(*words: object) -> str:
    start_s = time.perf_counter()
    with subprocess.Popen([*COMMAND, *map(str, words)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{time.perf_counter() - start_s:.2f} s, {mib:.0f} MiB in its largest process"


def steps_per_s(count: int) -> int:
    env = gymnasium.make(_ENV) if count == 1 else gymnasium.make_vec(_ENV, count)
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(1000)]
    start_s = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if count == 1 and (terminated or truncated):
            env.reset()
    rate = count * len(actions) / (time.perf_counter() - start_s)
    env.close()
    return round(rate)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("policy", type=Path)
    policy = arguments.parse_args().policy
    figures = {"--help": command("--help")}
    with TemporaryDirectory() as folder:
        for episodes in (100, 1000):
            figures[f"eval, {episodes} episodes"] = command("eval", policy, "--episodes", episodes)
        for episodes in (10, 100):
            log = Path(folder, f"{episodes}.mcap")
            command("eval", policy, "--episodes", episodes, "--log", log)
            figures[f"replay, {episodes} episodes"] = command("replay", log)
    show(figures | {f"Gymnasium, {count} envs, steps/s": steps_per_s(count) for count in (1, 32, 320)})


if __name__ == "__main__":
    main()

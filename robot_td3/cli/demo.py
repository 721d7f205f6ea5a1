"""train a Furuta pendulum, run it over a serial port and replay its log, with no hardware"""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from robot_td3.cli.arguments import Outcome, add_seed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    add_seed(parser)


def run(arguments: Namespace) -> Outcome:
    from dataclasses import asdict

    from robot_td3.demo import demo

    result = demo(arguments.out, seed=arguments.seed, tell=lambda text: print(text, file=sys.stderr))
    deployed, policy = result.deployment, shlex.quote(str(result.policy))
    text = f"""
Trained in {result.train_s:.0f} s: {result.policy}
The pendulum {"swung up and balanced" if deployed.success else "did not balance"} through the serial port: \
{deployed.ticks} ticks at {deployed.rate_hz:.2f} Hz, {deployed.missed_ticks} missed, \
never nearer than {result.least_margin:.2f} rad to a limit.
Replay found {result.replay.mismatches} mismatches in {result.log}

Try next:
  robot-td3 eval {policy} --episodes 500
  robot-td3 eval {policy} --faults
  robot-td3 emulate furuta --link furuta-port    # and in a second terminal:
  robot-td3 deploy {policy} --port furuta-port"""
    return Outcome(
        asdict(result), text, None if result.success else deployed.error or "the demo did not succeed."
    )

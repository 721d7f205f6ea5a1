"""show a policy in simulation: in a window, or as a GIF"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from robot_td3.cli.arguments import Outcome, add_engine, add_plugin, add_seed, add_set, with_engine


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("policy", type=Path, metavar="POLICY")
    parser.add_argument("--out", type=Path, metavar="FILE.gif", help="save one episode, with no window")
    add_engine(parser)
    add_seed(parser)
    add_set(parser, "change a setting, such as sim.delay_s=0.03")
    add_plugin(parser)


def run(arguments: Namespace) -> Outcome:
    from robot_td3.evaluation.watch import record, watch

    options = {"seed": arguments.seed, "overrides": with_engine(arguments), "plugin": arguments.plugin}
    if arguments.out:
        return Outcome({"gif": record(arguments.policy, arguments.out, **options)}, f"Wrote {arguments.out}.")
    episodes = watch(arguments.policy, **options)
    return Outcome({"episodes": episodes}, f"The last episode had the seed {arguments.seed + episodes - 1}.")

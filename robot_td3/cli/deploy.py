"""run a policy on a robot, behind the safety layer"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from robot_td3.cli.arguments import Outcome, add_plugin, add_port, add_set, port_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("policy", type=Path, metavar="POLICY")
    parser.add_argument("--seconds", type=float, metavar="S", help="default: until it is stopped")
    parser.add_argument("--log", type=Path, metavar="FILE", help="default: a new file in logs/")
    parser.add_argument(
        "--goal",
        nargs="+",
        type=float,
        action="append",
        default=[],
        dest="goals",
        metavar="VALUE",
        help="such as the tool's x y z in metres; repeat it for one goal after another",
    )
    add_set(parser, "change a rig key, such as sensors.arm.max=1.8; limits can only tighten")
    add_plugin(parser)
    add_port(parser, required=True)


def run(arguments: Namespace) -> Outcome:
    from dataclasses import asdict

    from robot_td3.runtime.deploy import deploy

    options = port_options(arguments)
    result = deploy(
        arguments.policy,
        arguments.port,
        seconds=arguments.seconds,
        goals=arguments.goals,
        plugin=arguments.plugin,
        options=options,
    )
    text = (
        f"{result.ticks} ticks at {result.rate_hz:.3f} Hz, {result.missed_ticks} missed, "
        f"period error {result.period_error_p99_us} µs (p99). "
        f"The task was {'met' if result.success else 'not met'} at the end.\nLog: {result.log}"
    )
    return Outcome(asdict(result), text, result.error)

"""write a config to edit, for a URDF or as a copy of a bundled robot"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from robot_td3.cli.arguments import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("robot", metavar="URDF|ROBOT", help="a URDF file, or a bundled robot such as furuta")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.toml")
    parser.add_argument("--tool", metavar="LINK", help="the link that is to reach (default: the outermost)")


def run(arguments: Namespace) -> Outcome:
    from dataclasses import asdict

    from robot_td3.init import init

    written = init(arguments.robot, arguments.out, tool=arguments.tool)
    lines = [f"Wrote {written.config}, for {written.urdf}. Read both, then use `robot-td3 train`."]
    return Outcome(asdict(written), "\n".join([*lines, *(f"- {doubt}" for doubt in written.doubts)]))

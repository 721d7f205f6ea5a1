"""write a policy's actor as an ONNX model"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from robot_td3.cli.arguments import Outcome, add_plugin


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("policy", type=Path, metavar="POLICY")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    add_plugin(parser)


def run(arguments: Namespace) -> Outcome:
    from robot_td3.export import export_onnx

    model = export_onnx(arguments.policy, arguments.out, plugin=arguments.plugin)
    return Outcome({"model": model}, f"Wrote {model}. It is the actor alone: it has no safety layer.")

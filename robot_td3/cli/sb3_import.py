"""turn a Stable-Baselines3 model into a policy that deploys behind the safety layer"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from robot_td3.cli.arguments import Outcome, add_config, add_plugin, add_set


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.zip", help="TD3, DDPG, SAC or PPO")
    add_config(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the new policy")
    parser.add_argument("--normalizer", type=Path, metavar="FILE", help="what VecNormalize.save wrote")
    add_set(parser, "a setting that the env was given")
    add_plugin(parser)


def run(arguments: Namespace) -> Outcome:
    from robot_td3.training.sb3_import import import_sb3

    policy = import_sb3(
        arguments.model,
        arguments.config,
        arguments.out,
        normalizer=arguments.normalizer,
        overrides=arguments.overrides,
        plugin=arguments.plugin,
    )
    return Outcome(
        {"policy": policy}, f"Wrote {policy}. Score it with `robot-td3 eval` before you deploy it."
    )

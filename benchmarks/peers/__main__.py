"""Time our learner beside its peers, and print our ratio over the fastest. Run nothing else meanwhile."""

import argparse
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.peers import launcher
from benchmarks.peers.cases import EQUAL_WORK, TIME_TO_POLICY, Trial
from benchmarks.peers.contests import Launch, equal_work, time_to_policy

PEERS = ("sbx", "rltools", "sb3", "sb3_sac")
CASES = (*TIME_TO_POLICY, *EQUAL_WORK)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--seeds", type=int, choices=(1, 3, 5, 7, 9), default=5, help="for time to a policy")
    parser.add_argument("--seconds", type=float, default=4.0, help="of each equal-work measurement")
    parser.add_argument(
        "--python", type=Path, help="an interpreter that has the peers (default: install them)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    python = arguments.python or launcher.peers_python()

    def launch(trial: Trial) -> launcher.Result:
        result = launcher.launch(trial, python)
        outcome = f"{result.steps} steps in {result.seconds:.2f} s" + ", no policy" * (not result.reached)
        print(f"  {trial.learner}, {trial.env}, seed {trial.seed}: {outcome}", file=sys.stderr)
        return result

    report = compare(arguments, launch)
    if arguments.json:
        # JSON has no infinity, so a time that was never reached becomes null.
        print(json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None)))
    else:
        show(report)


def compare(arguments: argparse.Namespace, launch: Launch) -> dict[str, Any]:
    report: dict[str, Any] = {"time_to_policy": {}, "whole_process": {}, "equal_work": {}, "figures": {}}
    for case in arguments.cases:
        if case in TIME_TO_POLICY:
            rows = time_to_policy(TIME_TO_POLICY[case], arguments.peers, arguments.seeds, launch)
            ours, *peers = rows.values()
            report["time_to_policy"][case] = min(peer.seconds for peer in peers) / ours.seconds
            report["whole_process"][case] = min(peer.process_s for peer in peers) / ours.process_s
        else:
            rows = equal_work(*EQUAL_WORK[case], arguments.peers, arguments.seconds, launch)
            ours, *peers = rows.values()
            fastest = max((peer.steps_per_s for peer in peers), default=math.nan)
            report["equal_work"][case] = ours.steps_per_s / fastest
        report["figures"][case] = {learner: asdict(row) for learner, row in rows.items()}
    return report


def show(report: dict[str, Any]) -> None:
    for case, ratio in report["time_to_policy"].items():
        whole = report["whole_process"][case]
        print(
            f"\nTime to a policy, {case}: {ratio:.2f} times the fastest peer ({whole:.2f} by whole process)"
        )
        for learner, row in report["figures"][case].items():
            each = " ".join(f"{seconds:.1f}" for seconds in row["each_s"])
            print(
                f"  {learner:8} {row['seconds']:6.2f} s, process {row['process_s']:5.1f} s, "
                f"{row['steps']:6.0f} steps, {row['settings']} ({each})"
            )
    for case, ratio in report["equal_work"].items():
        print(f"\nEqual work, {case}: {ratio:.2f} times the fastest peer")
        for learner, row in report["figures"][case].items():
            print(f"  {learner:8} {row['steps_per_s']:6.0f} steps/s with {row['envs']} envs")


if __name__ == "__main__":
    main()

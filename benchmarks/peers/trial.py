"""One trial, in this process: `python -m benchmarks.peers.trial TRIAL_JSON [RESULT_FILE]`.

With no result file, it only has RLtools compile what the trial needs.
"""

import importlib
import json
import sys
from dataclasses import asdict
from pathlib import Path

import gymnasium

from benchmarks.peers.cases import FURUTA, Trial
from benchmarks.peers.watches import Pace, Race

# Imported singly: RLtools cannot share a process with torch.
_RUNNERS = {"ours": "run_ours", "rltools": "run_rltools"}

if __name__ == "__main__":
    trial = Trial(**json.loads(sys.argv[1]))
    runner = importlib.import_module(f"benchmarks.peers.{_RUNNERS.get(trial.learner, 'run_baselines')}")
    if len(sys.argv) == 2:
        runner.compile_for(trial)
    else:
        if trial.env != FURUTA:
            gymnasium.make(trial.env).close()  # Imports the env's module, and no clock counts imports.
        watch = Race(trial) if trial.until_policy else Pace(trial)
        runner.run(trial, watch)
        Path(sys.argv[2]).write_text(json.dumps(asdict(watch.reading)))

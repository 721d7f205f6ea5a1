"""One trial, in this process: `python -m benchmarks.peers.trial TRIAL_JSON [RESULT_FILE]`.

With no result file, it only has RLtools compile what the trial needs.
"""

import importlib
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.peers.cases import Trial
from benchmarks.peers.watches import Pace, Race

# Imported singly: RLtools cannot share a process with torch.
_RUNNERS = {"ours": "run_ours", "rltools": "run_rltools"}

if __name__ == "__main__":
    trial = Trial(**json.loads(sys.argv[1]))
    runner = importlib.import_module(f"benchmarks.peers.{_RUNNERS.get(trial.learner, 'run_baselines')}")
    if len(sys.argv) == 2:
        runner.compile_for(trial)
    else:
        watch = Race(trial) if trial.until_policy else Pace(trial)
        runner.run(trial, watch)
        Path(sys.argv[2]).write_text(json.dumps(asdict(watch.reading)))

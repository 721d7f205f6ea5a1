"""Our learner beside Stable-Baselines3, SBX and RLtools. Run `python -m benchmarks.peers --help`."""

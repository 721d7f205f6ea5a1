"""The memory of `deploy`, its guardian and its log's writer through a long run.

python -m benchmarks.memory POLICY
"""

import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rigs import COMMAND, parser, show
from benchmarks.stops import children
from robot_td3.episodes.replay import replay
from robot_td3.hardware.emulator_process import EmulatorProcess
from robot_td3.policy import load_policy

_SAMPLES = 10


def resident_mib(pid: int) -> float:
    return round(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024, 2)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("policy", type=Path)
    arguments.add_argument("--minutes", type=float, default=30.0)
    chosen = arguments.parse_args()
    seconds, samples = chosen.minutes * 60, []
    with TemporaryDirectory() as folder, EmulatorProcess(load_policy(chosen.policy).config) as emulator:
        log = Path(folder, "log.mcap")
        options = ["--port", emulator.path, "--yes", "--log", log, "--seconds", str(seconds + 5), "--json"]
        command = [*COMMAND, "deploy", chosen.policy, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            for _ in range(_SAMPLES):
                time.sleep(seconds / _SAMPLES)
                if process.poll() is None:
                    samples.append([resident_mib(pid) for pid in (process.pid, *children(process.pid))])
            result = json.loads(process.communicate()[0])
        start_s, replayed = time.perf_counter(), replay(log)
        figures = {"log MiB": log.stat().st_size / 2**20, "replay_s": time.perf_counter() - start_s}
    columns = zip(("loop", "log writer", "guardian"), zip(*samples, strict=True), strict=True)
    show(
        {f"{name} MiB": " ".join(map(str, sizes)) for name, sizes in columns}
        | result
        | figures
        | {"mismatches": replayed.mismatches}
    )


if __name__ == "__main__":
    main()

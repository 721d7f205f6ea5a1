"""The peers' environment, and starting each trial in a fresh process."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.peers.cases import Trial

ROOT = Path(__file__).parents[2]
_REQUIREMENTS = Path(__file__).with_name("requirements.txt")


@dataclass(frozen=True)
class Result:
    seconds: float
    steps: int
    reached: bool
    process_s: float
    """From start to exit, with imports and judging."""


def peers_python() -> Path:
    """Install the peers in `.venv-peers`, unless they are there already."""
    folder = ROOT / ".venv-peers"
    python, installed = folder / "bin" / "python", folder / _REQUIREMENTS.name
    if not installed.exists() or installed.read_text() != _REQUIREMENTS.read_text():
        print(f"Installing the peers in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", _REQUIREMENTS], stdout=sys.stderr, check=True)
        installed.write_text(_REQUIREMENTS.read_text())
    return python


def launch(trial: Trial, python: Path) -> Result:
    """Run a peer's trial with `python`, and ours with this interpreter."""
    command = [sys.executable if trial.learner == "ours" else python, "-m", "benchmarks.peers.trial"]
    command.append(json.dumps(asdict(trial)))
    environment = dict(os.environ)
    if trial.learner != "ours":
        # A second thread slows torch and MKL on narrow networks. XLA takes no notice of these.
        narrow = trial.table is not None and max(trial.table.get("critic_layers", [0])) < 128
        threads = "1" if narrow or (trial.learner == "rltools" and not trial.table) else str(os.cpu_count())
        environment |= {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
    if trial.learner == "rltools":
        # It links what it compiles against libpython, and leaves the loader to find that.
        folders = [sysconfig.get_config_var("LIBDIR"), environment.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        _call(command, environment)
    with tempfile.TemporaryDirectory() as folder:
        file, started_s = Path(folder, "result.json"), time.perf_counter()
        _call([*command, file], environment)
        return Result(**json.loads(file.read_text()), process_s=time.perf_counter() - started_s)


def _call(command: list[str | Path], environment: dict[str, str]) -> None:
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"This trial failed: {command[3]}\n{process.stdout[-2000:]}{process.stderr[-4000:]}")

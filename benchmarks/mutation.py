"""Mutation testing of `safety/` with mutmut: does each small change to the code fail a test?

python -m benchmarks.mutation

It fails on any survivor that tests/safety/equivalent_mutants.toml does not explain, and on any entry there
that no longer survives.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
_SETUP = """[mutmut]
source_paths = robot_td3
pytest_add_cli_args = --tb=no
pytest_add_cli_args_test_selection = tests/safety
"""
# mutmut leaves decorated methods alone, so the copy moves each one's body into a plain method.
_DECORATED = re.compile(r"(    @(?:property|model_validator.*)\n)    def (\w+)\(self\)")
_UNWRAPPED = r"\1    def \2(self):\n        return self.plain_\2()\n\n    def plain_\2(self)"


def lay_out(folder: Path) -> None:
    for source, target in (("safety", "robot_td3/safety"), ("tests/safety", "tests/safety")):
        shutil.copytree(ROOT / source, folder / target, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / target).with_name("__init__.py").touch()
    shutil.copy(ROOT / "tests/hypothesis_profile.py", folder / "tests/conftest.py")
    (folder / "setup.cfg").write_text(_SETUP)
    for path in (folder / "robot_td3/safety").glob("*.py"):
        path.write_text(_DECORATED.sub(_UNWRAPPED, path.read_text()))


def change(name: str) -> str:
    """The lines that a mutant changes, as `old -> new`."""
    from mutmut.mutation.diff_apply import get_diff_for_mutant

    lines = get_diff_for_mutant(name).splitlines()[2:]
    old, new = (" ".join(line[1:].strip() for line in lines if line.startswith(sign)) for sign in "-+")
    return f"{old} -> {new}"


def main() -> None:
    explained = tomllib.loads((ROOT / "tests/safety/equivalent_mutants.toml").read_text())
    allowed = {mutant for mutants in explained.values() for mutant in mutants}
    mutmut, environment = [sys.executable, "-m", "mutmut"], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with TemporaryDirectory() as folder, chdir(folder):
        lay_out(Path(folder))
        subprocess.run([*mutmut, "run"], check=True, stdout=subprocess.DEVNULL, env=environment)
        results = subprocess.check_output([*mutmut, "results", "--all", "true"], text=True).splitlines()
        statuses = dict(line.strip().split(": ") for line in results)
        survivors = [change(name) for name, status in statuses.items() if status != "killed"]
    for mutant in sorted(set(survivors) ^ allowed):
        print("No longer survives:" if mutant in allowed else "Survives:", mutant)
    print(f"{len(statuses)} mutants: {len(statuses) - len(survivors)} killed, {len(survivors)} survived.")
    sys.exit(set(survivors) != allowed)


if __name__ == "__main__":
    main()

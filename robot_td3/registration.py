"""Registers the bundled robots with Gymnasium, whichever of the two packages is imported first.

Importing Gymnasium from here would slow every command, and the base install does not have it.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

CONFIGS = os.path.join(os.path.dirname(__file__), "configs")  # noqa: PTH118, PTH120


def bundled_robots() -> list[str]:
    return sorted(name.removesuffix(".toml") for name in os.listdir(CONFIGS) if name.endswith(".toml"))  # noqa: PTH208


def register_with_gymnasium() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _WhenImported())


def _register(gymnasium: ModuleType) -> None:
    for name in bundled_robots():
        gymnasium.register(
            f"robot_td3/{name.capitalize()}-v0",
            entry_point="robot_td3.training.envs:RobotEnv",
            vector_entry_point="robot_td3.training.envs:RobotVectorEnv",
            kwargs={"config": name},
        )


class _WhenImported:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "gymnasium" else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _register(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec

"""A user's Python file. It runs only when the user names it, never because a policy or log does."""

import runpy
from pathlib import Path
from typing import Any

from robot_td3.errors import InputError


def build_from_plugin(plugin: Path | None, name: str, *arguments: object) -> Any:
    """Return `name(*arguments)`, where `name` is a class in the file `plugin`."""
    if plugin is None:
        raise InputError(f"safety.fallback is your class {name!r}. Name its file with --plugin FILE.py.")
    try:
        namespace = runpy.run_path(str(plugin))
        if name not in namespace:
            raise LookupError(f"it defines no {name}")
        return namespace[name](*arguments)
    except Exception as error:
        raise InputError(f"{plugin}: cannot load the plugin: {type(error).__name__}: {error}.") from error

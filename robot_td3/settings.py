"""The base of the application's settings, `--set` overrides, and plain messages for invalid values."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from robot_td3.errors import InputError
from robot_td3.files import MIB, read_limited

MAX_TOML_BYTES = MIB
MAX_DEPTH = 16
_LONG_KEY = re.compile(
    rf"(?:\.\s*+[\w\"'-]++\s*+){{{MAX_DEPTH}}}"
)  # tomllib takes quadratic time over these.


class Settings(BaseModel):
    """Immutable, and strict about unknown keys and non-finite numbers."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, use_attribute_docstrings=False
    )


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    data = read_limited(path, kind, MAX_TOML_BYTES)
    try:
        text = data.decode("utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")  # As web pages give them.
        if _LONG_KEY.search(text):
            raise RecursionError
        table = tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: the {kind} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1]
        raise InputError(f"{path}: not valid TOML: {error}: {line!r:.80}.") from error
    except RecursionError as error:
        raise InputError(f"{path}: values are nested too deeply: {MAX_DEPTH} levels is the most.") from error
    _check_depth(table, path)
    if not table:
        raise InputError(f"{path}: the {kind} is empty.")
    return table


def _check_depth(table: Mapping[str, Any], source: object) -> None:
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH):
        level = [each.values() if isinstance(each, dict) else each for each in level]
        level = [inner for each in level for inner in each if isinstance(inner, dict | list)]
    if level:
        raise InputError(f"{source}: values are nested too deeply: {MAX_DEPTH} levels is the most.")


def with_overrides(table: Mapping[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """Return a copy of `table` with each `section.key=value` applied. A number indexes a list."""
    result = deepcopy(dict(table))
    for override in overrides:
        path, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: write it as section.key=value.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError, RecursionError:
            value = text.strip()  # A word needs no quotes, which the shell would remove anyway.
        *parents, last = path.strip().split(".")
        node: Any = result
        try:
            for key in parents:
                node = node[int(key)] if isinstance(node, list) else node.setdefault(key, {})
            node[int(last) if isinstance(node, list) else last] = value
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"--set {override}: there is no setting {path}.") from error
    _check_depth(result, "--set")
    return result


def validate[ModelT: BaseModel](model: type[ModelT], table: Any, source: object) -> ModelT:
    """Build `model` from `table`, or raise one message that names `source` and each bad field."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problems = [_describe(problem, model) for problem in error.errors()[:5]]
        raise InputError(f"{source}: {'; '.join(problems)}.") from error


def _describe(problem: Mapping[str, Any], model: type[BaseModel]) -> str:
    field = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        schema = model.model_json_schema()
        tables = [schema, *schema.get("$defs", {}).values()]
        known = {key for table in tables for key in table.get("properties", ())} - {problem["loc"][-1]}
        close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), sorted(known), n=1)
        return f"{field}: unknown key" + (f" (did you mean {close[0]}?)" if close else " (remove it)")
    if problem["type"] == "missing":
        return f"{field}: this key is required"
    message = problem["msg"].removeprefix("Value error, ")
    if isinstance(problem["input"], str | int | float):
        message += f", not {problem['input']!r:.40}"
    return f"{field}: {message}" if field else message

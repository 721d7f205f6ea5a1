"""Reading files within a size limit, and writing them so that a crash loses nothing."""

import os
from pathlib import Path

import pydantic_core

from robot_td3.errors import InputError

MIB = 2**20


def read_limited(path: Path, kind: str, limit_bytes: int) -> bytes:
    """Return the file's bytes, or refuse one that is missing or larger than `limit_bytes`."""
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > limit_bytes else file.read(limit_bytes + 1)
            too_large = max(path.stat().st_size, len(data)) > limit_bytes
    except OSError as error:
        raise InputError(f"{path}: cannot read the {kind}: {error.strerror}.") from error
    if too_large:
        raise InputError(f"{path}: a {kind} may be {limit_bytes // MIB} MiB at most. Is it the right file?")
    return data


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`. After a crash it holds the old bytes or the new, never a mixture."""
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path}: it exists already. Choose another name, or remove it.")


def write_new(path: Path, data: bytes) -> None:
    """Write a file that the user named, and never over one that is there."""
    refuse_existing(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}. Choose another name.") from error


def to_json(data: object) -> bytes:
    """Strict JSON: a path is text, a NumPy number is a number, and NaN is null."""
    return pydantic_core.to_json(data, inf_nan_mode="null", fallback=lambda number: number.item())

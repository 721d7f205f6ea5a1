"""Imports PyBullet, which prints its build time from C, in silence."""

import os

__all__ = ["pybullet"]

_stderr = os.dup(2)
try:
    with open(os.devnull, "w") as _null:  # noqa: PTH123
        os.dup2(_null.fileno(), 2)
        import pybullet
finally:
    os.dup2(_stderr, 2)
    os.close(_stderr)

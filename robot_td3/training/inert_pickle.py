"""Reading the arrays out of Stable-Baselines3's pickles without running any of their code.

A name on the allow-list becomes a record that only keeps what it is given. Not even NumPy's are called.
"""

import io
import pickle
from typing import Any

import numpy as np

from robot_td3.arrays import Floats

_ALLOWED = {
    "gymnasium.spaces.box": {"Box"},
    "numpy": {"dtype", "ndarray"},
    "numpy.core.multiarray": {"_reconstruct", "scalar"},
    "numpy.core.numeric": {"_frombuffer"},
    "numpy.random._pcg64": {"PCG64"},
    "numpy.random._pickle": {"__bit_generator_ctor", "__generator_ctor"},
    "numpy.random.bit_generator": {"SeedSequence", "__pyx_unpickle_SeedSequence"},
    "stable_baselines3.common.running_mean_std": {"RunningMeanStd"},
    "stable_baselines3.common.vec_env.vec_normalize": {"VecNormalize"},
}


class Record:
    """An object as its pickle describes it."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> Floats:
        """The values of a NumPy array or scalar of floats, flattened."""
        match type(self).__name__:
            case "_reconstruct":
                dtype, data = self.state[2], self.state[4]
            case "_frombuffer":
                data, dtype = self.arguments[:2]
            case _:
                dtype, data = self.arguments
        return np.frombuffer(data, {"f4": "<f4", "f8": "<f8"}[dtype.arguments[0]]).astype(np.float64)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Record]:
        if name not in _ALLOWED.get(module.replace("numpy._core", "numpy.core"), ()):
            raise pickle.UnpicklingError(f"it holds {f'{module}.{name}'!r:.100}, which is not allowed")
        return type(name, (Record,), {})


def load_array(data: bytes) -> Floats:
    record: Record = _Unpickler(io.BytesIO(data)).load()
    return record.array()


def load_state(data: bytes, class_name: str) -> dict[str, Any]:
    """The attributes of a pickled object of this class."""
    record = _Unpickler(io.BytesIO(data)).load()
    if type(record).__name__ != class_name:
        raise pickle.UnpicklingError(f"it holds no {class_name}")
    return dict(record.state)

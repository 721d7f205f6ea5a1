"""Sharing the environments among processes, because PyBullet and most envs hold the GIL.

Workers are fresh interpreters on pipes rather than `multiprocessing` children, which import the user's
script again and so need a `__main__` guard. A worker ends when its pipe closes, however its parent died.
"""

import os
import pickle
import subprocess
import sys
import traceback
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle
import numpy as np

from robot_td3.actor import Actor
from robot_td3.errors import InputError, RunError
from robot_td3.train_settings import TrainSettings
from robot_td3.training.collector import Collector, Experience
from robot_td3.training.problem import Problem

_ONE_PROCESS = "Set train.processes=1 to keep every environment in this process."


class Collectors:
    """A collector in this process and one in each worker, stepping at the same time."""

    def __init__(self, problem: Problem, settings: TrainSettings, processes: int, seed: int) -> None:
        shares = np.array_split(np.arange(settings.envs), processes)
        # Vector envs seed their members with consecutive numbers, so each share starts at its first index.
        local, *remote = [(problem, settings, len(share), seed + int(share[0])) for share in shares]
        with ExitStack() as stack:
            self._workers = [_Worker() for _ in remote]
            for worker in self._workers:
                stack.callback(worker.close)
            for worker, arguments in zip(self._workers, remote, strict=True):
                worker.send(arguments)
            self._local = Collector(*local)
            stack.callback(self._local.close)
            self.close = stack.pop_all().close
        self.layout = self._local.layout

    def collect(self, actor: Actor | None, ticks: int, deviation: float) -> Experience:
        for worker in self._workers:
            worker.send((actor, ticks, deviation))
        parts = [self._local.collect(actor, ticks, deviation), *(w.receive() for w in self._workers)]
        returns = [value for part in parts for value in part.episode_returns]
        return Experience(np.concatenate([part.rows for part in parts]), returns)


class _Worker:
    def __init__(self) -> None:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as workers; workers.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | threads | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent, which first finishes its round.
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def send(self, message: object) -> None:
        try:
            data = cloudpickle.dumps(message)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"The env cannot be sent to a worker process: {error}. {_ONE_PROCESS}"
            ) from error
        with suppress(BrokenPipeError):  # `receive` says why.
            self._requests.write(data)
            self._requests.flush()

    def receive(self) -> Experience:
        try:
            reply: Experience | Exception = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError) as error:
            raise RunError(f"A worker process died with status {self._process.wait()}.") from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._requests.close()
        self._replies.close()
        try:
            self._process.wait(timeout=2.0)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve() -> None:
    """The life of a worker."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever an env prints must stay out of the replies.

    def reply(message: Any) -> None:
        pickle.dump(message, replies)
        replies.flush()

    with suppress(BrokenPipeError), replies, ExitStack() as stack:
        try:
            collector = Collector(*pickle.load(sys.stdin.buffer))
            stack.callback(collector.close)
            while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
                reply(collector.collect(*pickle.load(sys.stdin.buffer)))
        except (InputError, RunError) as error:
            reply(error)
        except Exception:
            reply(RunError(f"A worker process failed. {_ONE_PROCESS}\n{traceback.format_exc()}"))

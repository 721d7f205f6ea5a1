"""The CPU's float32 engine: a recorded cycle, played for a whole round without the GIL.

With several lanes, each has its own critics or its share of the rows. Threads that share each product
instead leave the small operations between to one core.
"""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robot_td3.training.player import SLOT, play
from robot_td3.training.recording import Recording
from robot_td3.training.tape import Tape
from robot_td3.training.td3 import TD3, Batch, State


class TapeEngine:
    """With `overlap`, `start` returns at once, and the environments step on the other cores meanwhile."""

    def __init__(self, td3: TD3, state: State, lanes: int, *, overlap: bool) -> None:
        self.state = state
        self._td3, self._overlap = td3, overlap
        self._tape = Tape(lanes)
        self._steps: list[NDArray[Any]] = []
        # The moments of dead units decay into denormal numbers, which many CPUs handle very slowly.
        self._threads = [
            ThreadPoolExecutor(1, initializer=torch.set_flush_denormal, initargs=(True,))
            for _ in range(lanes)
        ]
        self._running: list[Future[None]] = []
        self._closed = False

    def start(self, batches: Batch) -> None:
        self._batches = [stack.contiguous().view(torch.float32) for stack in batches]
        if not self._steps:
            self._record(batches)
        # The first steps copy each cycle's inputs to where the others expect them.
        for step, stack in zip(self._steps[0], self._batches, strict=False):
            step["operands"][1, 0], step["depth"] = stack.data_ptr(), 4 * stack.stride(0)
        counts, started = np.zeros(SLOT * len(self._threads), np.uint8), threading.Semaphore(0)

        def work(lane: int) -> None:
            steps, position = self._steps[lane], 0
            end = len(batches.rows) * len(steps)
            started.release()
            while (position := play(steps, position, end, lane, len(self._steps), counts.ctypes.data)) < end:
                if self._closed:
                    return
                time.sleep(0)  # The lane that is late may be waiting for this very core.

        self._running = [thread.submit(work, lane) for lane, thread in enumerate(self._threads)]
        for _ in self._threads:
            started.acquire()  # Hands over the GIL now, instead of after Python's 5 ms switch interval.
        if not self._overlap:
            wait(self._running)

    def finish(self) -> Tensor:
        for lane in self._running:
            lane.result()
        return self._estimates

    def close(self) -> None:
        self._closed = True
        for thread in self._threads:
            thread.shutdown()

    def _record(self, batches: Batch) -> None:
        tape, batch = self._tape, Batch(*(stack[0].clone() for stack in batches))
        for tensor, stack in zip(batch, self._batches, strict=True):
            tape.copy(tensor.view(torch.float32), stack[0])
        with (recording := Recording(tape)):
            estimates = self._td3.cycle(self.state, batch, recording)
        self._estimates = tape.copy(torch.empty(estimates.shape), estimates)
        self._steps = tape.assemble()

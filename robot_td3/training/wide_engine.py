"""The CPU's float32 engine for wide networks: a recorded cycle, cut into two lanes that run at once.

Each lane has its own critic or half of the rows, and they meet three times a cycle. Threads that share each
product instead leave the small operations between to one core, and spin against each other on a busy machine.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor

from robot_td3.training.onnx_engine import named_inputs, new_session, new_thread
from robot_td3.training.recording import Recording
from robot_td3.training.td3 import TD3, Batch, Lanes, State

_Item = TypeVar("_Item")
_Values = dict[str, NDArray[Any]]
_Step = Callable[[_Values], None]
_Stage = list[list[_Step]]
"""The steps of each lane, or of one alone."""


class WideEngine:
    def __init__(self, td3: TD3, state: State, threads: int) -> None:
        self.state = state
        self._td3 = td3
        self._threads_each = threads // 2
        self._lanes = new_thread(), new_thread()
        self._stages: list[_Stage] = []
        self._values: _Values = {name: tensor.numpy() for name, tensor in state.tensors().items()}

    def start(self, batches: Batch) -> None:
        if not self._stages:
            self._record(batches)
        stages = self._shared_stages(batches)
        stage: _Stage = []

        def advance() -> None:
            nonlocal stage
            stage = next(stages, [])

        # The lane that arrives last does the work between two stages, so nobody waits for it to wake.
        meeting = threading.Barrier(2, advance)

        def work(lane: int) -> None:
            try:
                meeting.wait()
                while stage:
                    self._run(stage[lane])
                    meeting.wait()
            except threading.BrokenBarrierError:
                pass  # The other lane failed, and says why.
            except BaseException:
                meeting.abort()
                raise

        for running in [thread.submit(work, lane) for lane, thread in enumerate(self._lanes)]:
            running.result()

    def finish(self) -> Tensor:
        return torch.from_numpy(self._values[self._estimates])

    def close(self) -> None:
        for lane in self._lanes:
            lane.shutdown()

    def _shared_stages(self, batches: Batch) -> Iterator[_Stage]:
        """Run the stages that have one lane, and yield the others."""
        for batch in zip(*(tensor.numpy() for tensor in batches), strict=True):
            self._values.update(zip(Batch._fields, batch, strict=True))
            for stage in self._stages:
                if len(stage) == 1:
                    self._run(stage[0])
                else:
                    yield stage

    def _run(self, steps: list[_Step]) -> None:
        for step in steps:
            step(self._values)

    def _record(self, batches: Batch) -> None:
        state, batch = self.state.copy(), Batch(*(tensor[0] for tensor in batches))
        with (cutter := _Cutter(named_inputs(state, batch))):
            estimates = self._td3.cycle(state, batch, cutter)
        self._estimates = cutter.name(estimates)
        graphs = cutter.graphs([estimates, *cutter.kernel_arguments])
        sections = {i: _section(graph, self._threads_each) for i, graph in enumerate(graphs) if graph.node}
        self._stages = [
            [
                [s if callable(s) else sections[s] for s in lane if callable(s) or s in sections]
                for lane in stage
            ]
            for stage in cutter.stages
        ]


class _Cutter(Recording, Lanes):
    """Notes each lane's steps: a section's index, or a call of torch.

    Adam and the targets' averaging are left to torch, which makes one pass in place where ONNX needs twelve.
    """

    count = 2

    def __init__(self, inputs: Mapping[str, Tensor]) -> None:
        super().__init__(inputs)
        self.stages: list[list[list[int | _Step]]] = [[[0]]]
        self.kernel_arguments: list[Tensor] = []

    def map(self, function: Callable[[_Item], Tensor], items: Sequence[_Item]) -> list[Tensor]:
        half, results = (len(items) + 1) // 2, []
        self.stages.append([])
        for lane in items[:half], items[half:]:
            self.stages[-1].append([self.new_section()])
            results += super().map(function, lane)
        self.stages.append([[self.new_section()]])
        return results

    def change(self, kernel: Callable[..., Any], *args: Any) -> None:
        self.kernel_arguments += [each for each in args if isinstance(each, Tensor)]
        named = [self.name(each) if isinstance(each, Tensor) else each for each in args]

        def call(values: _Values) -> None:
            kernel(*(torch.from_numpy(values[each]) if isinstance(each, str) else each for each in named))

        self.stages[-1][-1] += [call, self.new_section()]


def _section(graph: onnx.GraphProto, threads: int) -> _Step:
    session = new_session(graph, threads)
    inputs, outputs = [value.name for value in graph.input], [value.name for value in graph.output]

    def run(values: _Values) -> None:
        values.update(
            zip(outputs, session.run(outputs, {name: values[name] for name in inputs}), strict=True)
        )

    return run

"""The CPU's float32 engines: ONNX Runtime replays a recorded cycle, with no Python between operations."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import onnx
import torch
from numpy.typing import NDArray
from onnx import helper
from torch import Tensor

from robot_td3.training.recording import Recording, describe
from robot_td3.training.td3 import TD3, Batch, Lanes, State

# ONNX Runtime otherwise reports its use to Microsoft. It reads this once, when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

_Item = TypeVar("_Item")
_Values = dict[str, NDArray[Any]]


class NarrowEngine:
    """Repeats the cycle over a round's batches in a single call, on one core.

    That call releases the GIL, so it runs on a thread of its own while the environments step.
    """

    def __init__(self, td3: TD3, state: State) -> None:
        self.state = state
        self._td3 = td3
        self._session: onnxruntime.InferenceSession | None = None
        self._thread = _thread()
        self._running: Future[list[Any]] = Future()

    def start(self, batches: Batch) -> None:
        session = self._session = self._session or self._record(batches)
        inputs = {name: tensor.numpy() for name, tensor in _named(self.state, batches).items()}
        started = threading.Event()

        def run() -> list[Any]:
            started.set()
            return list(session.run(None, inputs))

        self._running = self._thread.submit(run)
        started.wait()  # Hands over the GIL now, instead of after Python's 5 ms switch interval.

    def finish(self) -> Tensor:
        *state, estimates = self._running.result()
        self.state = State.of(map(torch.from_numpy, state))
        return torch.from_numpy(estimates[-1])

    def close(self) -> None:
        self._thread.shutdown()

    def _record(self, batches: Batch) -> onnxruntime.InferenceSession:
        state, batch = self.state.copy(), Batch(*(tensor[0] for tensor in batches))
        each = {f"this.{name}": tensor for name, tensor in _named(state, batch).items()}
        with (recording := Recording(each)):
            estimates = self._td3.cycle(state, batch)
        (body,) = recording.graphs([*state.tensors().values(), estimates])
        del body.input[:]  # Scan goes by position, so it needs the unused inputs too.
        body.input.extend(describe(name, tensor) for name, tensor in each.items())
        inputs = [describe(name, tensor) for name, tensor in state.tensors().items()]
        inputs += [describe(name, tensor, "round") for name, tensor in batch._asdict().items()]
        outputs = [describe(f"new.{name}", tensor) for name, tensor in state.tensors().items()]
        outputs.append(describe("estimates", estimates, "round"))
        names = [value.name for value in inputs], [value.name for value in outputs]
        scan = helper.make_node("Scan", *names, body=body, num_scan_inputs=len(batch))
        return _session(helper.make_graph([scan], "round", inputs, outputs), threads=1)


class WideEngine:
    """Runs two lanes at once, each with its own critic or half of the rows. They meet three times a cycle.

    Threads that share each product instead leave the small operations between to one core, and spin against
    each other whenever the machine is busy.
    """

    def __init__(self, td3: TD3, state: State, threads: int) -> None:
        self.state = state
        self._td3 = td3
        self._threads_each = threads // 2
        self._lanes = _thread(), _thread()
        self._stages: list[list[_Section]] = []

    def start(self, batches: Batch) -> None:
        if not self._stages:
            self._record(batches)
        self._lanes[0].submit(self._run, batches).result()

    def finish(self) -> Tensor:
        return self._estimates

    def close(self) -> None:
        for lane in self._lanes:
            lane.shutdown()

    def _run(self, batches: Batch) -> None:
        state = {name: tensor.numpy() for name, tensor in self.state.tensors().items()}
        for batch in zip(*(tensor.numpy() for tensor in batches), strict=True):
            values = state | dict(zip(Batch._fields, batch, strict=True))
            for first, *others in self._stages:
                running = [self._lanes[1].submit(section.run, values) for section in others]
                for outputs in first.run(values), *(section.result() for section in running):
                    values |= outputs
            *arrays, estimates = (values[name] for name in self._results)
            state = dict(zip(state, arrays, strict=True))
        self.state = State.of(map(torch.from_numpy, arrays))
        self._estimates = torch.from_numpy(estimates)

    def _record(self, batches: Batch) -> None:
        state, batch = self.state.copy(), Batch(*(tensor[0] for tensor in batches))
        with (recording := Recording(_named(state, batch))):
            estimates = self._td3.cycle(state, batch, lanes := _RecordedLanes(recording))
        results = [*state.tensors().values(), estimates]
        self._results = [recording.name(tensor) for tensor in results]
        graphs = recording.graphs(results)
        stages = [[graphs[index] for index in stage if graphs[index].node] for stage in lanes.stages]
        self._stages = [[_Section(graph, self._threads_each) for graph in stage] for stage in stages if stage]


class _RecordedLanes(Lanes):
    """Gives each lane's work a section of its own, and notes which sections can run at the same time."""

    count = 2

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.stages = [[0]]

    def map(self, function: Callable[[_Item], Tensor], items: Sequence[_Item]) -> list[Tensor]:
        half, results, stage = (len(items) + 1) // 2, [], []
        for lane in items[:half], items[half:]:
            stage.append(self._recording.new_section())
            results += super().map(function, lane)
        self.stages += [stage, [self._recording.new_section()]]
        return results


class _Section:
    def __init__(self, graph: onnx.GraphProto, threads: int) -> None:
        self._session = _session(graph, threads)
        self._inputs = [value.name for value in graph.input]
        self._outputs = [value.name for value in graph.output]

    def run(self, values: _Values) -> _Values:
        arrays = self._session.run(self._outputs, {name: values[name] for name in self._inputs})
        return dict(zip(self._outputs, arrays, strict=True))


def _named(state: State, batch: Batch) -> dict[str, Tensor]:
    return state.tensors() | batch._asdict()


def _thread() -> ThreadPoolExecutor:
    """The moments of dead units decay into denormal numbers, which many CPUs handle very slowly."""
    return ThreadPoolExecutor(1, initializer=torch.set_flush_denormal, initargs=(True,))


def _session(graph: onnx.GraphProto, threads: int) -> onnxruntime.InferenceSession:
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Together 3% faster. The memory pattern still packs the intermediate values.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.enable_mem_reuse = False
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # The next section needs the cores.
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

"""The engine for narrow networks, where the time of an update would go to Python rather than arithmetic."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from onnx import helper
from torch import Tensor

from robot_td3.training.recording import Recording, describe
from robot_td3.training.td3 import TD3, Batch, State

# ONNX Runtime otherwise reports its use to Microsoft. It reads this once, when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime


class OnnxEngine:
    """Records one cycle, and has ONNX Runtime repeat it over a round's batches in a single call.

    That call releases the GIL, so it runs on a thread of its own while the environments step.
    """

    def __init__(self, td3: TD3, state: State, threads: int) -> None:
        self.state = state
        self._td3 = td3
        self._threads = threads
        self._session: onnxruntime.InferenceSession | None = None
        # The moments of dead units decay into denormal numbers, which many CPUs handle very slowly.
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_flush_denormal, initargs=(True,))
        self._running: Future[list[Any]] = Future()

    def start(self, batches: Batch) -> None:
        session = self._session = self._session or self._record(batches)
        names = (*State._fields, *Batch._fields)
        inputs = {name: tensor.numpy() for name, tensor in zip(names, (*self.state, *batches), strict=True)}
        started = threading.Event()

        def run() -> list[Any]:
            started.set()
            return list(session.run(None, inputs))

        self._running = self._thread.submit(run)
        started.wait()  # Hands over the GIL now, instead of after Python's 5 ms switch interval.

    def finish(self) -> Tensor:
        *state, estimates = self._running.result()
        self.state = State(*map(torch.from_numpy, state))
        return torch.from_numpy(estimates[-1])

    def close(self) -> None:
        self._thread.shutdown()

    def _record(self, batches: Batch) -> onnxruntime.InferenceSession:
        state = State(*(tensor.clone() for tensor in self.state))
        batch = Batch(*(tensor[0] for tensor in batches))
        with (recording := Recording([*state, *batch])):
            estimates = self._td3.cycle(state, batch)
        inputs = [describe(name, tensor) for name, tensor in state._asdict().items()]
        inputs += [describe(name, tensor, "cycles") for name, tensor in batch._asdict().items()]
        outputs = [describe(f"new_{name}", tensor) for name, tensor in state._asdict().items()]
        outputs.append(describe("estimates", estimates, "cycles"))
        scan = helper.make_node(
            "Scan",
            [value.name for value in inputs],
            [value.name for value in outputs],
            body=recording.graph([*state, estimates]),
            num_scan_inputs=len(batch),
        )
        graph = helper.make_graph([scan], "round", inputs, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

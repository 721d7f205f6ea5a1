"""The CPU's engine for narrow networks: ONNX Runtime replays a recorded cycle, with no Python in between."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor

from robot_td3.training.recording import Recording, describe
from robot_td3.training.td3 import TD3, Batch, State

# ONNX Runtime otherwise reports its use to Microsoft. It reads this once, when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime


class NarrowEngine:
    """Repeats the cycle over a round's batches in a single call, on one core.

    That call releases the GIL, so it runs on a thread of its own while the environments step.
    """

    def __init__(self, td3: TD3, state: State) -> None:
        self.state = state
        self._td3 = td3
        self._session: onnxruntime.InferenceSession | None = None
        self._thread = new_thread()
        self._running: Future[list[Any]] = Future()

    def start(self, batches: Batch) -> None:
        session = self._session = self._session or self._record(batches)
        inputs = {name: tensor.numpy() for name, tensor in named_inputs(self.state, batches).items()}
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
        each = {f"this.{name}": tensor for name, tensor in named_inputs(state, batch).items()}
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
        # Everything fits the cache anyway, so the bookkeeping of reuse would be pure cost.
        return new_session(helper.make_graph([scan], "round", inputs, outputs), 1, reuse_memory=False)


def named_inputs(state: State, batch: Batch) -> dict[str, Tensor]:
    return state.tensors() | batch._asdict()


def new_thread() -> ThreadPoolExecutor:
    """The moments of dead units decay into denormal numbers, which many CPUs handle very slowly."""
    return ThreadPoolExecutor(1, initializer=torch.set_flush_denormal, initargs=(True,))


def new_session(
    graph: onnx.GraphProto, threads: int, *, reuse_memory: bool = True
) -> onnxruntime.InferenceSession:
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.enable_mem_reuse = reuse_memory
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # The next section needs the cores.
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

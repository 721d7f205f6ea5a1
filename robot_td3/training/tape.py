"""Writing operations on matrices as steps for the player, and finding memory for their results."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robot_td3.training.player import STEP, Op
from robot_td3.training.vectors import COLUMNS, DEPTH

_MOST_DOTS = 6
"""Up to this many columns, dot products are quicker than a row of sums that is mostly padding."""


@dataclass(frozen=True)
class _Step:
    lane: int
    stage: int
    op: Op
    operands: tuple[Tensor, ...]
    """Matrices. The first is the result, and gives the step its rows and columns."""
    depth: int


class Tape:
    """Results are placeholders, which hold nothing: `assemble` gives them memory that they share."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self._lane = self._stage = 0
        self._steps: list[_Step] = []
        self._placeholders: dict[int, Tensor] = {}
        self._memory: list[Tensor] = []
        self._constants: dict[tuple[float, int], Tensor] = {}
        self._blocks = [torch.zeros(DEPTH, COLUMNS) for _ in range(lanes)]

    @contextmanager
    def on_lane(self, lane: int) -> Iterator[None]:
        self._lane = lane
        yield
        self._lane = 0

    def meet(self) -> None:
        """No lane goes on until all are here."""
        self._stage += 1
        self._steps += [
            _Step(lane, self._stage, Op.MEET, (), 0) for lane in range(self.lanes) if self.lanes > 1
        ]

    def new(self, *shape: int) -> Tensor:
        result = torch.empty(shape)
        self._placeholders[_owner(result)] = result
        return result

    def constant(self, value: float, *shape: int) -> Tensor:
        key = value, torch.Size(shape).numel()
        if key not in self._constants:
            self._constants[key] = torch.full(key[1:], value, dtype=torch.float32)
        return self._constants[key].view(shape)

    def add(self, op: Op, *operands: Tensor, depth: int = 0) -> Tensor:
        matrices = tuple(each if each.ndim == 2 else each.view(1, -1) for each in operands)
        self._steps.append(_Step(self._lane, self._stage, op, matrices, depth))
        return operands[0]

    def copy(self, out: Tensor, source: Tensor) -> Tensor:
        if out.is_contiguous() and source.is_contiguous():
            self.add(Op.COPY, out.view(-1), source.view(-1))
        else:
            self.add(Op.COPY, out, source)
        return out

    def contiguous(self, x: Tensor) -> Tensor:
        return x if x.is_contiguous() else self.copy(self.new(*x.shape), x)

    def each(self, op: Op, x: Tensor, y: Tensor | float | None = None) -> Tensor:
        """An elementwise operation. `y` may be smaller than `x`, if it broadcasts."""
        x = self.contiguous(x)
        if y is None or isinstance(y, Tensor):
            y = x if y is None else self.contiguous(y.expand(x.shape))
        else:
            y = self.constant(y, *x.shape)
        return self.add(op, self.new(*x.shape), x, y)

    def product(self, a: Tensor, b: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
        (rows, depth), columns = a.shape, b.shape[1]
        if bias is None and columns <= _MOST_DOTS < rows and a.stride(0) == 1:
            return self.contiguous(self.product(b.t(), a.t(), relu=relu).t())
        a = a if a.stride(1) == 1 else self.contiguous(a)
        if columns <= _MOST_DOTS:
            start = self.constant(0.0, columns) if bias is None else bias
            out = self.add(
                Op.DOTS, self.new(rows, columns), a, self.contiguous(b.t()).t(), start, depth=depth
            )
            return self.each(Op.MAXIMUM, out, 0.0) if relu else out
        padded = -(-columns // COLUMNS) * COLUMNS
        start = self.constant(0.0, padded) if bias is None else bias
        if len(start) < padded:
            start = self.copy(torch.zeros(padded)[:columns], start)
        out = self.new(rows, padded)[:, :columns]
        op = Op.PRODUCT_RELU if relu else Op.PRODUCT
        return self.contiguous(self.add(op, out, a, b, start, self._blocks[self._lane], depth=depth))

    def assemble(self) -> list[NDArray[Any]]:
        """Each lane's steps. They hold addresses, so this object must outlive them."""
        moved = self._place()
        tapes: list[list[object]] = [[] for _ in range(self.lanes)]
        for step in self._steps:
            operands = [
                (x.data_ptr() + moved.get(_owner(x), 0), 4 * x.stride(0), 4 * x.stride(1))
                for x in step.operands
            ]
            operands += [(0, 0, 0)] * (STEP["operands"].shape[0] - len(operands))
            sizes = step.operands[0].shape if step.operands else (self._stage, step.stage)
            tapes[step.lane].append((step.op, *sizes, step.depth, operands))
        return [np.array(tape, STEP) for tape in tapes]

    def _place(self) -> dict[int, int]:
        """How far each placeholder moves. A lane reuses what only it sees, which keeps that in the cache."""
        users, last = defaultdict(set), {}
        for index, step in enumerate(self._steps):
            for owner in map(_owner, step.operands):
                users[owner].add(step.lane)
                last[owner] = index
        free: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        homes: dict[int, Tensor] = {}
        for index, step in enumerate(self._steps):
            owners = [
                each for each in dict.fromkeys(map(_owner, step.operands)) if each in self._placeholders
            ]
            spares = {owner: free[self._placeholders[owner].numel(), *users[owner]] for owner in owners}
            for owner in owners:
                if owner not in homes:
                    homes[owner] = spares[owner].pop() if spares[owner] else self._placeholders[owner]
            for owner in owners:
                if last[owner] == index and len(users[owner]) == 1:
                    spares[owner].append(homes[owner])
        return {owner: home.data_ptr() - owner for owner, home in homes.items()}


def _owner(x: Tensor) -> int:
    """The address of the memory that `x` is a view of."""
    return x.data_ptr() - x.element_size() * int(x.storage_offset())

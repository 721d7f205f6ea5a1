"""Plays a tape of array operations with no Python in between. Numba compiles it once, and keeps the result.

It knows nothing of TD3, and checks nothing: `tape.py` lays every operand out as its operation needs.
"""

import inspect
import math
import zlib
from collections.abc import Callable
from enum import IntEnum, auto
from typing import Any, cast

import numba
import numpy as np

from robot_td3.training import kernels, vectors
from robot_td3.training.kernels import ADAM_BETAS, ADAM_EPSILON
from robot_td3.training.vectors import (
    COLUMNS,
    DEPTH,
    TILE,
    add_rows,
    announce,
    floats,
    hear,
    integers,
    nonzero_bits,
    prefetch,
    transpose_tile,
)


class Op(IntEnum):
    MEET = auto()
    COPY = auto()
    GATHER = auto()
    PRODUCT = auto()
    PRODUCT_RELU = auto()
    DOTS = auto()
    # From here on the operands are contiguous and of one size.
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    LE = auto()
    SQRT = auto()
    TANH = auto()
    RELU_BACKWARD = auto()
    LERP = auto()
    ADAM = auto()


STEP = np.dtype(
    [("op", "i8"), ("rows", "i8"), ("columns", "i8"), ("depth", "i8"), ("operands", "i8", (5, 3))]
)
"""Each operand is an address, and the bytes from one row and from one column to the next."""
SLOT = 128
"""Bytes for each lane's count of meetings, so that no two share a cache line."""

_SPINS = 500_000
_MEAN_RATE, _SQUARE_RATE, _EPSILON = map(np.float32, (1 - ADAM_BETAS[0], 1 - ADAM_BETAS[1], ADAM_EPSILON))
_ZERO, _ONE = np.float32(0), np.float32(1)
_part = numba.njit(error_model="numpy")


@_part
def _copy(rows: int, columns: int, out: int, out_step: int, source: int, down: int, along: int) -> None:
    if down == 4 and along != 4 and columns >= TILE and rows >= TILE:
        for i in range(0, rows, TILE):
            row = i if i + TILE <= rows else rows - TILE  # The last tiles overlap their neighbours.
            for j in range(0, columns, TILE):
                column = j if j + TILE <= columns else columns - TILE
                corner = source + 4 * row + column * along
                transpose_tile(out + row * out_step + 4 * column, out_step, corner, along)
    else:
        for i in range(rows):
            to, origin = floats(out + i * out_step), floats(source + i * down)
            for j in range(columns):
                to[j] = origin[j * (along >> 2)]


@_part
def _product(rows: int, columns: int, depth: int, relu: bool, operands: Any) -> None:
    """out = bias + a @ b. A ReLU leaves about half of `a` zero, and those terms are skipped."""
    out, a, b, bias, scratch = operands[0, 0], operands[1, 0], operands[2, 0], operands[3, 0], operands[4, 0]
    out_step, a_step, b_down, b_along = operands[0, 1], operands[1, 1], operands[2, 1], operands[2, 2]
    packed = operands[4, 1]
    for j in range(0, columns, COLUMNS):
        width = COLUMNS if j + COLUMNS <= columns else columns - j
        start, start_step = bias + 4 * j, 0
        for k in range(0, depth, DEPTH):
            height = DEPTH if k + DEPTH <= depth else depth - k
            block, step = b + k * b_down + j * b_along, b_down
            if rows >= TILE or width < COLUMNS or b_along != 4:
                _copy(height, width, scratch, packed, block, b_down, b_along)
                block, step = scratch, packed
            rectify = np.int64(relu and k + height == depth)
            # Bits are found a row ahead, so that the CPU learns early where each loop ends.
            following = nonzero_bits(a + 4 * k) if height == DEPTH else (1 << height) - 1
            for i in range(rows):
                sums, weights, bits = out + i * out_step + 4 * j, a + i * a_step + 4 * k, following
                if height == DEPTH and i + 1 < rows:
                    following = nonzero_bits(weights + a_step)
                prefetch(weights + 3 * a_step)
                prefetch(sums + 2 * out_step)
                add_rows(sums, start + i * start_step, weights, bits, block, step, rectify)
            start, start_step = out + 4 * j, out_step


@numba.njit(fastmath={"reassoc", "contract"})
def _dots(rows: int, columns: int, depth: int, operands: Any) -> None:
    """The same for a few columns, each of which is contiguous in `b`."""
    for i in range(rows):
        out, row = floats(operands[0, 0] + i * operands[0, 1]), floats(operands[1, 0] + i * operands[1, 1])
        for j in range(columns):
            column, total = floats(operands[2, 0] + j * operands[2, 2]), floats(operands[3, 0])[j]
            for k in range(depth):
                total += row[k] * column[k]
            out[j] = total


@_part
def _each(op: int, count: int, operands: Any) -> None:
    out, a, b = floats(operands[0, 0]), floats(operands[1, 0]), floats(operands[2, 0])
    if op == Op.RELU_BACKWARD:
        for i in range(count):
            gradient = a[i]
            out[i] = gradient if b[i] > 0 else _ZERO
    elif op == Op.LERP:
        weight = b[0]
        for i in range(count):
            out[i] += weight * (a[i] - out[i])
    elif op == Op.ADAM:
        mean, square, size = b, floats(operands[3, 0]), floats(operands[4, 0])[0]
        for i in range(count):
            gradient = a[i]
            mean[i] = new_mean = mean[i] + _MEAN_RATE * (gradient - mean[i])
            square[i] = new_square = square[i] + _SQUARE_RATE * (gradient * gradient - square[i])
            out[i] -= size * new_mean / (math.sqrt(new_square) + _EPSILON)
    elif op == Op.ADD:
        for i in range(count):
            out[i] = a[i] + b[i]
    else:
        for i in range(count):
            x, y = a[i], b[i]
            if op == Op.SUB:
                out[i] = x - y
            elif op == Op.MUL:
                out[i] = x * y
            elif op == Op.DIV:
                out[i] = x / y
            elif op == Op.MINIMUM:
                out[i] = y if y < x else x
            elif op == Op.MAXIMUM:
                out[i] = y if y > x else x
            elif op == Op.LE:
                out[i] = _ONE if x <= y else _ZERO
            elif op == Op.SQRT:
                out[i] = math.sqrt(x)
            else:
                out[i] = math.tanh(x)


@_part
def _play(tape: Any, position: int, end: int, lane: int, lanes: int, counts: int) -> int:
    while position < end:
        cycle, step = position // len(tape), tape[position % len(tape)]
        op, rows, columns, operands = step.op, step.rows, step.columns, step.operands
        if op == Op.MEET:
            meeting, spins = cycle * rows + columns, 0
            announce(counts + SLOT * lane, meeting)
            for other in range(lanes):
                while hear(counts + SLOT * other) < meeting:
                    spins += 1
                    if spins > _SPINS:
                        return position
        elif op == Op.COPY:
            source = operands[1, 0] + cycle * step.depth
            _copy(rows, columns, operands[0, 0], operands[0, 1], source, operands[1, 1], operands[1, 2])
        elif op == Op.GATHER:
            for i in range(rows):
                source = operands[1, 0] + integers(operands[2, 0])[i] * operands[1, 1]
                out, origin = floats(operands[0, 0] + i * operands[0, 1]), floats(source)
                for j in range(columns):
                    out[j] = origin[j]
        elif op <= Op.PRODUCT_RELU:
            _product(rows, columns, step.depth, op == Op.PRODUCT_RELU, operands)
        elif op == Op.DOTS:
            _dots(rows, columns, step.depth, operands)
        else:
            _each(op, rows * columns, operands)
        position += 1
    return position


def _compile(sources: int) -> Callable[..., int]:
    """Numba compiles anew when this file or a closure's value changes, but not when another file does."""

    def play(tape: Any, position: int, end: int, lane: int, lanes: int, counts: int) -> int:
        """Go round the tape from `position` to `end`. Returns early if a lane misses a meeting."""
        return _play(tape, position, end, lane, lanes, counts) if sources else position

    signature = numba.int64(numba.from_dtype(STEP)[::1], *[numba.int64] * 5)
    return cast(Callable[..., int], numba.njit(signature, nogil=True, cache=True)(play))


play = _compile(1 + zlib.crc32((inspect.getsource(vectors) + inspect.getsource(kernels)).encode()))

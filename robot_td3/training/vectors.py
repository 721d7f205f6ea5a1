"""What Numba's Python cannot say: raw addresses, sums held in vector registers, and shared counters.

LLVM fits these vectors to whatever registers the CPU has. Addresses and steps are in bytes.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

COLUMNS = 64
"""Eight AVX2 registers of sums keep two multipliers busy. With AVX-512, twice as many gain nothing."""
DEPTH = 4096 // COLUMNS
"""So that a block of DEPTH rows and COLUMNS columns fills half of the first cache."""
TILE = 8

_FLOAT, _INTEGER, _INDEX = ir.FloatType(), ir.IntType(64), ir.IntType(32)


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function that writes LLVM's instructions, given int64 values, callable from Numba."""

    def wrap(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return write(builder, *cgutils.unpack_tuple(builder, arguments[0]))

        def declare(context: Any, *arguments: Any) -> Any:
            return result(types.StarArgUniTuple(types.int64, len(arguments))), generate

        return intrinsic(declare)

    return wrap


def _pointer(builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


def _load(builder: Any, address: Any, count: int) -> Any:
    return builder.load(_pointer(builder, address, ir.VectorType(_FLOAT, count)), align=4)


def _store(builder: Any, vector: Any, address: Any) -> None:
    builder.store(vector, _pointer(builder, address, vector.type), align=4)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


@_instruction(types.CPointer(types.float32))
def floats(builder: Any, address: Any) -> Any:
    return _pointer(builder, address, _FLOAT)


@_instruction(types.CPointer(types.int64))
def integers(builder: Any, address: Any) -> Any:
    return _pointer(builder, address, _INTEGER)


@_instruction(types.int64)
def nonzero_bits(builder: Any, address: Any) -> Any:
    """A bit for each of DEPTH floats. NaN is not zero."""
    row = _load(builder, address, DEPTH)
    flags = builder.fcmp_unordered("!=", row, ir.Constant(row.type, None))
    return builder.zext(builder.bitcast(flags, ir.IntType(DEPTH)), _INTEGER)


@_instruction(types.void)
def add_rows(
    builder: Any, out: Any, start: Any, weights: Any, bits: Any, block: Any, step: Any, rectify: Any
) -> None:
    """out = start + the sum of weights[k] * block[k], over each k whose bit is set, for COLUMNS columns."""
    sums = cgutils.alloca_once_value(builder, _load(builder, start, COLUMNS))
    remaining = cgutils.alloca_once_value(builder, bits)
    test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
    builder.branch(test)
    with builder.goto_block(test):
        bits = builder.load(remaining)
        builder.cbranch(builder.icmp_unsigned("!=", bits, _INTEGER(0)), body, end)
    with builder.goto_block(body):
        k = builder.cttz(bits, cgutils.true_bit)
        builder.store(builder.and_(bits, builder.sub(bits, _INTEGER(1))), remaining)
        weight = _load(builder, builder.add(weights, builder.mul(k, _INTEGER(4))), 1)
        row = _load(builder, builder.add(block, builder.mul(k, step)), COLUMNS)
        term = builder.fmul(_shuffle(builder, weight, weight, [0] * COLUMNS), row, flags=["contract"])
        builder.store(builder.fadd(builder.load(sums), term, flags=["contract"]), sums)
        builder.branch(test)
    builder.position_at_end(end)
    with builder.if_then(cgutils.is_true(builder, rectify)):
        total = builder.load(sums)
        zero = ir.Constant(total.type, None)
        builder.store(builder.select(builder.fcmp_ordered("<", total, zero), zero, total), sums)
    _store(builder, builder.load(sums), out)


@_instruction(types.void)
def transpose_tile(builder: Any, out: Any, out_step: Any, source: Any, step: Any) -> None:
    """Interleaving the upper half of the rows with the lower, three times over, transposes eight by eight."""
    rows = [_load(builder, builder.add(source, builder.mul(step, _INTEGER(i))), TILE) for i in range(TILE)]
    for _ in range(3):
        rows = [
            _shuffle(builder, upper, lower, [first + i // 2 + i % 2 * TILE for i in range(TILE)])
            for upper, lower in zip(rows[: TILE // 2], rows[TILE // 2 :], strict=True)
            for first in (0, TILE // 2)
        ]
    for i, row in enumerate(rows):
        _store(builder, row, builder.add(out, builder.mul(out_step, _INTEGER(i))))


@_instruction(types.void)
def announce(builder: Any, address: Any, count: Any) -> None:
    """Whoever hears this count also sees everything that was written before it."""
    builder.store_atomic(count, _pointer(builder, address, _INTEGER), "release", 8)


@_instruction(types.int64)
def hear(builder: Any, address: Any) -> Any:
    return builder.load_atomic(_pointer(builder, address, _INTEGER), "acquire", 8, typ=_INTEGER)


@_instruction(types.void)
def prefetch(builder: Any, address: Any) -> None:
    """Begin to fetch COLUMNS floats into the first cache. No address is out of bounds for this."""
    byte = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [byte, _INDEX, _INDEX, _INDEX])
    call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, 4 * COLUMNS, 64):
        builder.call(
            call,
            [builder.inttoptr(builder.add(address, _INTEGER(offset)), byte), _INDEX(0), _INDEX(3), _INDEX(1)],
        )

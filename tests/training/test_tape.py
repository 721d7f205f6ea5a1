"""The player's kernels against torch's, on shapes that straddle its blocks."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from robot_td3.training.player import SLOT, play
from robot_td3.training.recording import Recording
from robot_td3.training.tape import Tape

sizes = st.sampled_from([1, 2, 6, 7, 8, 9, 31, 32, 33, 63, 64, 65, 128, 129, 200])


def played(tape, result):
    out = tape.copy(torch.empty(result.shape), result)
    (steps,) = tape.assemble()
    assert play(steps, 0, len(steps), 0, 1, 0) == len(steps)
    return out


def matrix(rows, columns, layout, generator):
    """Half zeros, in the middle of NaNs that show any value taken from outside it."""
    values = torch.randn(rows, columns, generator=generator)
    values[torch.rand(rows, columns, generator=generator) < 0.5] = 0
    if layout == "contiguous":
        return values
    frame = torch.full((rows + 2, columns + 2), torch.nan)
    return (frame if layout == "rows" else frame.t().contiguous().t())[1:-1, 1:-1].copy_(values)


layouts = st.sampled_from(["contiguous", "rows", "columns"])


@given(sizes, sizes, sizes, layouts, layouts, st.booleans(), st.booleans())
def test_any_product_equals_torchs(rows, depth, columns, a_layout, b_layout, biased, relu):
    generator, tape = torch.Generator().manual_seed(rows + depth), Tape(1)
    a, b = matrix(rows, depth, a_layout, generator), matrix(depth, columns, b_layout, generator)
    bias = torch.randn(columns, generator=generator) if biased else None
    expected = a.double() @ b.double() + (bias if biased else 0)
    result = played(tape, tape.product(a, b, bias, relu=relu))
    torch.testing.assert_close(result.double(), expected.relu() if relu else expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("columns", [1, 64])
def test_a_nan_passes_through_a_layer_so_that_divergence_is_seen(columns):
    a, tape = torch.zeros(8, 64), Tape(1)
    a[3, 5] = torch.nan
    result = played(tape, tape.product(a, torch.ones(64, columns), relu=True))
    assert result.isnan().all(1).tolist() == [row == 3 for row in range(8)]


def test_a_lane_that_is_alone_at_a_meeting_comes_back_and_can_go_on_later():
    tape, counts = Tape(2), np.zeros(2 * SLOT, np.uint8)
    tape.meet()
    first, second = tape.assemble()
    ends = [
        play(steps, 0, 1, lane, 2, counts.ctypes.data)
        for lane, steps in [(0, first), (1, second), (0, first)]
    ]
    assert ends == [0, 1, 1]


def test_an_operation_that_the_player_lacks_is_refused():
    x = torch.ones(3)
    with pytest.raises(NotImplementedError, match="exp cannot be recorded"), Recording(Tape(1)):
        x.exp()

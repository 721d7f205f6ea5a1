"""From an env's steps to the rows that the update draws."""

from contextlib import closing

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from robot_td3.actor import Actor
from robot_td3.errors import RunError
from robot_td3.gym_policy import ActionBounds
from robot_td3.training.collector import Collector
from robot_td3.training.exploration import ActionNoise, ParameterNoise
from robot_td3.training.replay import Normalizer, ReplayBuffer
from robot_td3.training.transitions import Layout, NStepFolder
from tests.training.toy import EPISODE_STEPS, HIGH, LOW, toy_problem

pieces = st.lists(st.integers(1, 12), min_size=1, max_size=6)


def collect(ticks, *overrides, env_id="Aim-v0"):
    problem = toy_problem(*overrides, env_id=env_id)
    with closing(Collector(problem, problem.settings, 1, seed=0)) as collector:
        return collector.layout, collector.collect(None, ticks, 0.0)


def test_a_time_limit_is_not_a_terminal_state():
    layout, experience = collect(2 * EPISODE_STEPS)
    assert experience.rows[:, layout.reward_column + 1].tolist() == [0.5] * 10
    rewards = experience.rows[:, layout.reward_column].reshape(2, EPISODE_STEPS)
    assert experience.episode_returns == pytest.approx(rewards.sum(axis=1))


def test_a_terminal_state_has_no_future():
    layout, experience = collect(6, env_id="Fall-v0")
    assert experience.rows[:, layout.reward_column + 1].tolist() == [0.5, 0.5, 0.0] * 2


def test_an_episode_s_last_row_leads_to_its_own_last_state():
    rows = collect(EPISODE_STEPS + 1, "history=2")[1].rows
    states, next_states = rows[:, :4], rows[:, -4:]
    np.testing.assert_array_equal(next_states[:, :2], states[:, 2:])
    assert (next_states[:-1] == states[1:]).all(axis=1).tolist() == [True] * 4 + [False]


def test_history_stacks_observations_oldest_first():
    rows = collect(3, "history=2")[1].rows
    np.testing.assert_array_equal(rows[1:, :2], rows[:-1, 2:4])


def test_a_reward_that_is_not_finite_stops_the_run():
    with pytest.raises(RunError, match="not a finite number"):
        collect(3, env_id="Broken-v0")


def test_each_joint_has_its_own_asymmetric_bounds():
    scaled = ActionBounds(LOW, HIGH).scale(np.array([[-1.0, -1.0], [0.0, 0.5], [1.0, 1.0]]))
    assert scaled.tolist() == [[1, -10], [2, -4], [3, -2]]


@given(st.floats(-1, 1), st.floats(-1e6, 1e6, width=32), st.floats(0, 1e6, width=32))
def test_a_scaled_action_never_leaves_its_box(action, low, span):
    bounds = ActionBounds(np.float32([low]), np.float32([low + span]))
    assert bounds.low <= bounds.scale(np.array([action])) <= bounds.high


@given(pieces, st.integers(1, 6), st.integers(0, 1000))
def test_n_step_rows_are_the_discounted_sums(sizes, n_step, seed):
    generator, ticks = np.random.default_rng(seed), sum(sizes)
    rows = generator.random((ticks, 2, 5), np.float32)
    ended = generator.random((ticks, 2)) < 0.3
    rows[..., 3] = np.where(ended & (generator.random((ticks, 2)) < 0.5), 0.0, 0.9)
    expected = []
    for first in range(ticks - n_step + 1):
        for env in range(2):
            total, discount = 0.0, 1.0
            for last in range(first, first + n_step):
                total, discount = total + discount * rows[last, env, 2], discount * rows[last, env, 3]
                if ended[last, env]:
                    break
            expected.append([*rows[first, env, :2], total, discount, rows[last, env, 4]])
    folder, cuts = NStepFolder(Layout(1, 1), 2, n_step), np.cumsum(sizes)[:-1]
    folded = np.concatenate(list(map(folder.fold, np.split(rows, cuts), np.split(ended, cuts), strict=True)))
    np.testing.assert_allclose(folded, np.reshape(expected, (-1, 5)), rtol=1e-5)


@given(pieces, st.integers(1, 20))
def test_the_buffer_holds_and_draws_exactly_the_latest_rows(sizes, capacity):
    buffer, rows = ReplayBuffer(capacity, 1, torch.device("cpu")), np.arange(sum(sizes), dtype=np.float32)
    for piece in np.split(rows[:, None], np.cumsum(sizes)[:-1]):
        buffer.add(piece)
    latest = rows[-capacity:].tolist()
    assert np.concatenate(buffer.oldest_first()).ravel().tolist() == latest
    assert buffer.sample(600, torch.Generator().manual_seed(0)).unique().tolist() == latest


@given(pieces)
def test_the_normalizer_has_the_statistics_of_everything_so_far(sizes):
    states = np.random.default_rng(0).normal([100, 0], [3, 0], (sum(sizes), 2)).astype(np.float32)
    normalizer = Normalizer(2)
    for piece in np.split(states, np.cumsum(sizes)[:-1]):
        normalizer.update(piece)
    np.testing.assert_allclose(normalizer.mean, states.mean(axis=0, dtype=np.float64))
    np.testing.assert_allclose(normalizer.std, states.std(axis=0).clip(Normalizer.MIN_STD), rtol=1e-3)


@pytest.mark.parametrize("theta", [1.0, 0.3])
def test_action_noise_has_unit_variance_and_the_right_memory(theta):
    noise = ActionNoise((500, 2), theta, np.random.default_rng(0))
    draws = np.array([noise.draw() for _ in range(100)])
    figures = draws.mean(), draws.var(), (draws[1:] * draws[:-1]).mean()
    assert figures == pytest.approx((0, 1, 1 - theta), abs=0.03)


def test_the_first_actions_are_uniform():
    actions = ActionNoise((20_000, 1), 0.3, np.random.default_rng(0)).uniform()
    assert np.quantile(actions, [0, 0.25, 0.5, 0.75, 1]) == pytest.approx([-1, -0.5, 0, 0.5, 1], abs=0.03)


def test_parameter_noise_adapts_to_the_deviation_and_changes_with_the_episode():
    generator = np.random.default_rng(0)
    weights = [generator.normal(0, 0.3, shape) for shape in ((3, 8), (8, 2))]
    actor = Actor(weights, [np.ones(8), np.zeros(2)], np.zeros(3), np.ones(3))
    noise, seen = ParameterNoise(64, generator), generator.normal(size=(64, 3))
    for _ in range(400):
        actions = noise.act(actor, seen, 0.2)
    assert np.sqrt(np.mean((actions - actor(seen)) ** 2)) == pytest.approx(0.2, rel=0.05)
    noise.restart(np.arange(64) < 32)
    change = np.abs(noise.act(actor, seen, 0.2) - actions).mean(axis=1)
    assert change[:32].mean() > 20 * change[32:].mean()

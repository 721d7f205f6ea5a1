"""The update against values worked by hand."""

import numpy as np
import pytest
import torch

from robot_td3.train_settings import TrainSettings
from robot_td3.training.engines import Plan
from robot_td3.training.learner import Learner
from robot_td3.training.td3 import TD3, Batch
from robot_td3.training.transitions import Layout
from tests.training.reference import network

SCALAR = Layout(1, 1)


def linear_td3(**table):
    """A critic is [weight of the state, weight of the action, bias], and the actor outputs 0."""
    linear = {"preset": "paper", "actor_layers": (), "critic_layers": (), "batch_size": 1, "policy_delay": 1}
    td3 = TD3(TrainSettings.model_validate(linear | table), SCALAR)
    state = td3.initial_state(torch.Generator().manual_seed(0))
    state.actor.target.zero_()
    return td3, state


def target(critics, *, discount=0.99, noise=0.0, subset=(0, 1), **table):
    """The target of a transition whose reward is 1."""
    td3, state = linear_td3(critics=len(critics), **table)
    for model, values in zip(state.critics, critics, strict=True):
        model.target.copy_(torch.tensor(values))
    rows = torch.tensor([[0.3, -0.2, 1.0, discount, 0.7]])
    return td3.cycle(state, Batch(rows, torch.tensor([[noise]]), torch.tensor(subset), torch.zeros(2)))[0, 1]


def filled_learner(layout=SCALAR, **table):
    settings = TrainSettings.model_validate({"preset": "paper", "critic_layers": (8,)} | table)
    learner = Learner(settings, layout, Plan.choose(settings, "cpu"), seed=0)
    learner.remember(np.random.default_rng(0).normal(3.0, 2.0, (500, layout.width)).astype(np.float32))
    return learner


@pytest.mark.parametrize("values", [(8, 6), (6, 8)])
def test_the_target_uses_the_lower_critic(values):
    assert target([[0, 0, value] for value in values]) == pytest.approx(6.94)


def test_one_critic_is_its_own_target():
    assert target([[0, 0, 8]]) == pytest.approx(8.92)


def test_an_ensemble_takes_the_minimum_of_its_subset_alone():
    assert target([[0, 0, 2], [0, 0, 8], [0, 0, 6]], subset=(2, 1)) == pytest.approx(6.94)


def test_a_terminal_target_is_the_reward():
    assert target([[0, 0, 8], [0, 0, 6]], discount=0.0) == 1.0


@pytest.mark.parametrize(("noise", "clip", "action"), [(0.2, 0.5, 0.2), (-0.9, 0.5, -0.5), (1.7, 2.0, 1.0)])
def test_smoothing_noise_is_clipped_and_then_so_is_the_action(noise, clip, action):
    assert target([[0, 1, 0]], discount=1.0, noise=noise, target_noise_clip=clip) == pytest.approx(1 + action)


def test_the_gradient_of_a_parabola():
    """A ReLU critic that equals -(a - 2)² at a = 0, 2, 4 and 6 has the parabola's slope midway: -6 at 5."""
    td3, _ = linear_td3(critic_layers=(3,))
    critic = torch.tensor([0, 0, 0, 1, 1, 1, 0, -2, -4, 2, -4, -4, -4], dtype=torch.float32)
    knots = torch.tensor([[0.0, a] for a in (0, 2, 4, 6)], dtype=torch.float64)
    assert network([2, 3, 1], critic)(knots).ravel().tolist() == [-4, 0, -4, -16]
    loss_gradient = td3.action_gradient([critic], torch.zeros(1, 1), torch.tensor([[5.0]]))
    assert -loss_gradient.item() == -6


def test_targets_move_by_tau():
    td3, state = linear_td3(tau=0.25)
    for model in state.actor, *state.critics:
        model.values.fill_(1.0)
        model.target.fill_(5.0)
    td3.cycle(state, Batch(torch.ones(1, 5), torch.zeros(1, 1), torch.arange(2), torch.zeros(2)))
    assert {value for model in (state.actor, *state.critics) for value in model.target.tolist()} == {4.0}


def test_smoothing_noise_has_zero_mean_and_decays():
    learner = filled_learner(target_noise_decay=0.5, decay_steps=1000)
    noise = learner.draw(200, 0, 0).target_noise
    assert abs(noise.mean()) < 4 * 0.2 / noise.numel() ** 0.5
    deviations = [learner.draw(200, steps, 0).target_noise.std().item() for steps in (0, 500, 1000, 9000)]
    assert deviations == pytest.approx([0.2, 0.15, 0.1, 0.1], rel=0.02)


def test_every_pair_of_an_ensemble_is_drawn():
    subsets = filled_learner(critics=4, batch_size=1).draw(200, 0, 0).target_critics.tolist()
    assert {tuple(sorted(pair)) for pair in subsets} == {(i, j) for j in range(4) for i in range(j)}


def test_only_states_are_normalized():
    rows = filled_learner(normalize_observations=True).draw(50, 0, 0).rows.reshape(-1, 5)
    assert rows.mean(0).tolist() == pytest.approx([0, 3, 3, 3, 0], abs=0.3)
    assert rows.std(0).tolist() == pytest.approx([1, 2, 2, 2, 1], abs=0.2)


def test_the_numpy_actor_matches_torch():
    learner = filled_learner(Layout(3, 2), actor_layers=(16, 8), normalize_observations=True)
    observations = np.random.default_rng(1).normal(3.0, 4.0, (50, 3))
    normalized = torch.from_numpy((observations - learner.normalizer.mean) / learner.normalizer.std)
    expected = network([3, 16, 8, 2], learner.engine.state.actor.values)(normalized).tanh()
    np.testing.assert_allclose(learner.actor()(observations), expected.detach(), atol=1e-6)


def test_the_policy_is_a_running_average_of_the_actor():
    learner = filled_learner(actor_layers=(), average_updates=30, actor_learning_rate=0.1)
    before = learner.actor().weights[0]
    learner.engine.start(learner.draw(5, 0, 0))
    learner.finish(10, so_far=5000)
    learner.engine.close()
    latest = learner.actor(learner.engine.state.actor.values).weights[0]
    assert abs(latest - before) > 0.1
    np.testing.assert_allclose(learner.actor().weights[0], 0.75 * before + 0.25 * latest, rtol=1e-5)

"""The update of TD3 (Fujimoto et al., 2018), with DDPG and critic ensembles as settings of it.

This is its only statement: the engines run it as it stands, record it, or capture it as a CUDA graph.
So it keeps no Python state, draws no random numbers and never branches on a tensor's value.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from robot_td3.train_settings import TrainSettings
from robot_td3.training.kernels import adam_step
from robot_td3.training.networks import Architecture, Network
from robot_td3.training.transitions import Layout


class State(NamedTuple):
    """Everything that the update changes. Parameters are flat, and the critics' have a row each."""

    actor: Tensor
    actor_target: Tensor
    actor_adam_mean: Tensor
    actor_adam_square: Tensor
    actor_adam_step: Tensor
    critics: Tensor
    critics_target: Tensor
    critics_adam_mean: Tensor
    critics_adam_square: Tensor
    critics_adam_step: Tensor


class Batch(NamedTuple):
    """The inputs of one cycle. Engines take several cycles' worth, stacked."""

    rows: Tensor
    """`policy_delay` batches of normalized transitions, one after another."""
    target_noise: Tensor
    """Gaussian noise for each row's next action, not yet clipped."""
    target_critics: Tensor
    """The indices of the critics whose minimum is the target."""
    learning_rates: Tensor
    """The actor's and the critics'."""


class TD3:
    def __init__(self, settings: TrainSettings, layout: Layout, dtype: torch.dtype = torch.float32) -> None:
        self.settings = settings
        self.layout = layout
        self.actor = Architecture(
            [layout.observation_size, *settings.actor_layers, layout.action_size], dtype
        )
        self.critic = Architecture(
            [layout.state_size + layout.action_size, *settings.critic_layers, 1], dtype
        )

    def initial_state(self, generator: torch.Generator) -> State:
        actor = self.actor.initial(generator)
        critics = torch.stack([self.critic.initial(generator) for _ in range(self.settings.critics)])

        def with_target_and_adam(values: Tensor) -> tuple[Tensor, ...]:
            return values, values.clone(), torch.zeros_like(values), torch.zeros_like(values), torch.zeros(())

        return State(*with_target_and_adam(actor), *with_target_and_adam(critics))

    def cycle(self, state: State, batch: Batch) -> Tensor:
        """`policy_delay` critic updates, then one of the actor and the targets, all in place.

        Returns two columns: the first critic's estimates on the last batch, and their targets.
        """
        settings, size = self.settings, self.settings.batch_size
        actor_rate, critic_rate = batch.learning_rates.unbind()
        columns = [self.layout.reward_column, 1, 1, self.layout.state_size]
        state_actions, rewards, discounts, next_states = batch.rows.split_with_sizes(columns, 1)

        # The target networks stand still for the whole cycle, so one pass serves all its batches.
        targets = rewards + discounts * self.next_values(state, next_states, batch)

        for state_action, target in zip(state_actions.split(size), targets.split(size), strict=True):
            estimate, gradient = self.critic_gradient(state.critics, state_action, target)
            adam = state.critics_adam_mean, state.critics_adam_square, state.critics_adam_step.add_(1)
            adam_step(state.critics, gradient, *adam, critic_rate)

        states = _columns(state_action, self.layout.state_size)
        gradient = self.actor_gradient(state, states, next_states.split(size)[-1])
        if settings.actor_gradient_clip:
            norm = (gradient * gradient).sum().sqrt()
            gradient = gradient / (norm / settings.actor_gradient_clip).clamp(1.0, torch.inf)
        adam = state.actor_adam_mean, state.actor_adam_square, state.actor_adam_step.add_(1)
        adam_step(state.actor, gradient, *adam, actor_rate)

        state.actor_target.lerp_(state.actor, settings.tau)
        state.critics_target.lerp_(state.critics, settings.tau)
        return torch.cat([estimate, target], 1)

    def next_values(self, state: State, next_states: Tensor, batch: Batch) -> Tensor:
        """The lowest target critic's value of the target actor's smoothed action."""
        settings = self.settings
        output, _ = Network(self.actor, state.actor_target)(self._observations(next_states))
        noise = batch.target_noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
        state_actions = torch.cat([next_states, (output.tanh() + noise).clamp(-1.0, 1.0)], 1)
        critics = state.critics_target
        if settings.target_critics < settings.critics:
            critics = critics.index_select(0, batch.target_critics)
        return reduce(
            torch.minimum, [Network(self.critic, row)(state_actions)[0] for row in critics.unbind()]
        )

    def critic_gradient(
        self, critics: Tensor, state_actions: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The first critic's estimates, and the gradient of the sum of the critics' mean squared errors."""
        estimates, pieces = [], []
        for row in critics.unbind():
            critic = Network(self.critic, row)
            estimate, inputs = critic(state_actions)
            pieces += critic.parameter_gradient(inputs, (estimate - targets) * (2 / len(targets)))
            estimates.append(estimate)
        return estimates[0], torch.cat(pieces).float().view(critics.shape)

    def actor_gradient(self, state: State, states: Tensor, next_states: Tensor) -> Tensor:
        """The gradient of the batch's mean of -Q(s, actor(s)), plus the penalties."""
        settings, count = self.settings, len(states)
        actor = Network(self.actor, state.actor)
        output, inputs = actor(self._observations(states))
        actions = output.tanh()
        gradient = self.action_gradient(state.critics, states, actions)
        if settings.smoothness_penalty:
            next_output, next_inputs = actor(self._observations(next_states))
            next_actions = next_output.tanh()
            pull = (next_actions - actions) * (2 * settings.smoothness_penalty / count)
            gradient = gradient - pull
        gradient = _tanh_backward(gradient, actions)
        if settings.saturation_penalty:
            gradient = gradient + output * (2 * settings.saturation_penalty / count)
        total = torch.cat(actor.parameter_gradient(inputs, gradient)).float()
        if settings.smoothness_penalty:
            pieces = actor.parameter_gradient(next_inputs, _tanh_backward(pull, next_actions))
            total = total + torch.cat(pieces).float()
        return total

    def action_gradient(self, critics: Tensor, states: Tensor, actions: Tensor) -> Tensor:
        """The gradient of the batch's mean of -Q with respect to each action."""
        objective = self.settings.actor_objective
        networks = [
            Network(self.critic, row) for row in critics.unbind()[: 1 if objective == "first" else None]
        ]
        state_actions = torch.cat([states, actions], 1)
        passes = [network(state_actions) for network in networks]
        if objective == "min":
            lowest = reduce(torch.minimum, [value for value, _ in passes])
            shares = [value.le(lowest).float() * (-1 / len(states)) for value, _ in passes]
        else:
            shares = [torch.full_like(passes[0][0], -1 / len(states) / len(networks))] * len(networks)
        gradients = [
            network.input_gradient(inputs, share)
            for network, (_, inputs), share in zip(networks, passes, shares, strict=True)
        ]
        return reduce(torch.add, gradients).narrow(1, self.layout.state_size, self.layout.action_size)

    def _observations(self, states: Tensor) -> Tensor:
        return _columns(states, self.layout.observation_size)


def _columns(matrix: Tensor, count: int) -> Tensor:
    return matrix if matrix.shape[1] == count else matrix.narrow(1, 0, count)


def _tanh_backward(gradient: Tensor, output: Tensor) -> Tensor:
    return gradient - gradient * output * output

"""The nominal robot's linear model about a pose, by central differences over one tick."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from robot_td3.sim.ranges import fixed, nominal
from robot_td3.sim.settings import SimSettings
from robot_td3.sim.simulator import Simulator
from robot_td3.sim.urdf import Floats

_NUDGE = 1e-4


@dataclass(frozen=True)
class LinearModel:
    """`x' = a x + b (u - command)`. x is positions from the pose, speeds, and the last `u - command`."""

    joints: list[str]
    a: Floats
    b: Floats
    command: Floats
    """What holds the pose."""


def linearize(settings: SimSettings, urdf: str, period_s: float, pose: Mapping[str, float]) -> LinearModel:
    """Dry friction, deadband and backlash are left out. A delay beyond one tick counts as one tick."""
    none, delay_s = fixed(0.0), fixed(min(nominal(settings.delay_s), period_s))
    joints = {k: joint.model_copy(update={"dry": none, "push": none}) for k, joint in settings.joints.items()}
    motors = {
        k: m.model_copy(update={"deadband": none, "backlash": none}) for k, m in settings.motors.items()
    }
    smooth = settings.model_copy(
        update={"joints": joints, "motors": motors, "delay_s": delay_s, "jitter_s": 0.0}
    )
    simulator = Simulator(smooth, urdf, 1, period_s)
    size, commands = 2 * len(simulator.joints), len(settings.motors)

    def after_tick(point: Floats) -> Floats:
        state, last, command = np.split(point, [size, size + commands])
        simulator.reset(0, 0, nominal=True)
        simulator.place(0, state.reshape(2, -1).T)
        simulator.send(last[None], elapsed_s=period_s)
        simulator.send(command[None])
        return np.concatenate([simulator.advance(simulator.steps_per_tick)[-1, 0].T.ravel(), command])

    centre = np.zeros(size + 2 * commands)
    centre[: size // 2] = [pose.get(joint, 0.0) for joint in simulator.joints]
    holding = simulator.actuators.holding(centre[:size].reshape(2, -1).T)
    centre[size:] = np.tile(holding, 2)
    nudges = np.eye(centre.size) * _NUDGE
    slopes = np.transpose([after_tick(centre + d) - after_tick(centre - d) for d in nudges]) / (2 * _NUDGE)
    drift = after_tick(centre)[:size] - centre[:size]
    simulator.close()
    a, b = slopes[:, :-commands], slopes[:, -commands:]
    against_gravity = np.linalg.lstsq(a[:size, size:] + b[:size], -drift, rcond=None)[0]
    return LinearModel(simulator.joints, a, b, holding + against_gravity)

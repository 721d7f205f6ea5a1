"""Rotors, backlash, deadband, payloads and pushes, against closed forms and MuJoCo's own rotor inertia."""

from contextlib import closing

import mujoco
import numpy as np
import pytest

from robot_td3.sim.settings import SimSettings
from robot_td3.sim.simulator import Simulator
from tests.robots import CROOKED, SLIDER_URDF

pytestmark = pytest.mark.parametrize("engine", ["pybullet", "mujoco"])
STEP_S = 0.001


def run(engine, commands, seconds, motor=None, urdf=SLIDER_URDF, joints=("cart",), **settings):
    """The states of a robot with ideal torque motors. The cart weighs 0.5 kg."""
    table = {"engine": engine, "physics_step_s": STEP_S, "mass_scale": 1, "delay_s": 0, "jitter_s": 0}
    table["motors"] = {name: {"model": "torque", "joint": name, **(motor or {})} for name in joints}
    table["sensors"] = {"first": {"kind": "encoder", "joint": joints[0], "counts": 1000}}
    table |= {("joints" if key == "friction" else key): value for key, value in settings.items()}
    with closing(Simulator(SimSettings.model_validate(table), urdf, 1, 0.02)) as simulator:
        simulator.reset(0, 0)
        simulator.send(np.array([commands], float))
        return simulator.advance(round(seconds / STEP_S))[:, 0]


def test_rotors_slow_a_branched_robot_as_mujoco_s_armature_does(engine):
    model, torques = mujoco.MjModel.from_xml_string(CROOKED), [0.3, -1.5, 0.5]
    model.opt.timestep, model.dof_armature[:] = STEP_S, 0.2
    data = mujoco.MjData(model)
    data.qfrc_applied[:] = torques
    mujoco.mj_step(model, data, 600)
    ours = run(engine, torques, 0.6, {"rotor_inertia": 0.2}, CROOKED, "acd")[-1, :, 0]
    assert np.abs(data.qpos).min() > 0.1
    np.testing.assert_allclose(ours, data.qpos, atol=2e-3)


def test_a_rotor_crosses_its_backlash_alone_and_then_shares_its_momentum(engine):
    speed = run(engine, [2.0], 0.3, {"rotor_inertia": 2.0, "backlash": 0.02})[:, 0, 1]
    assert np.flatnonzero(speed)[0] * STEP_S == pytest.approx((2 * 0.01 / 1.0) ** 0.5, abs=2 * STEP_S)
    assert speed[-1] == pytest.approx(2.0 * 0.3 / 2.5, rel=0.01)


@pytest.mark.parametrize(("force", "speed"), [(0.9, 0.0), (-3.5, -1.0)])
def test_a_rotor_s_dry_friction_sticks(engine, force, speed):
    path = run(engine, [force], 1, {"rotor_inertia": 2.0}, friction={"cart": {"dry": 1.0}})
    assert path[-1, 0, 1] == pytest.approx(speed, abs=2e-3)


@pytest.mark.parametrize(("force", "speed"), [(0.4, 0.0), (-1.5, -2.0)])
def test_a_deadband_takes_its_width_off_the_command(engine, force, speed):
    assert run(engine, [force], 1, {"deadband": 0.5})[-1, 0, 1] == pytest.approx(speed, abs=1e-6)


def test_a_payload_adds_to_its_link_s_scaled_mass(engine):
    path = run(engine, [2.0], 1, links={"cart": {"mass_scale": 2, "payload_kg": 0.25}})
    assert path[-1, 0, 1] == pytest.approx(2.0 / 1.25)


def test_each_push_adds_its_impulse(engine):
    speed = run(engine, [0.0], 1, friction={"cart": {"push": 0.1}}, push_every_s=0.2995)[:, 0, 1]
    assert speed[[290, 310, 610, 999]] == pytest.approx([0, 0.2, 0.4, 0.6])

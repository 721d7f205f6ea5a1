import pytest

from robot_td3.cli.tables import describe_sweep
from robot_td3.evaluation.sweep import sweep
from tests.robots import constant_policy, saved, slider


def test_a_sweep_finds_the_values_that_break_a_policy(tmp_path):
    """A steady 0.12 N moves the cart out of its target, unless dry friction holds it."""
    short = ["task.episode_s=2", "sim.joints.cart.dry=[0.14, 0.22]", "sim.joints.cart.start=0.19"]
    points = sweep(saved(constant_policy(0.03, short, slider(tmp_path, "torque")), tmp_path), episodes=1)
    dry = {point.value: point.success_rate for point in points if point.parameter == "sim.joints.cart.dry"}
    assert dry == {0.02: 0, 0.1: 0, 0.14: 1, 0.22: 1, 0.26: 1, 0.34: 1}
    mass = [point.value for point in points if point.parameter == "sim.mass_scale"]
    assert mass == pytest.approx([0.8**4, 0.8**2, 0.8, 1.2, 1.2**2, 1.2**4])
    assert [point.value for point in points if point.parameter == "sim.delay_s"] == [0, 0.02, 0.03, 0.05]
    row = next(line for line in describe_sweep(points).splitlines() if "dry" in line)
    assert row.split()[1:7] == ["0.02:", "0%", "0.1:", "0%", "0.14:", "100%"]

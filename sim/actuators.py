"""Motor models: from commands and joint states to joint torques."""

from collections.abc import Sequence

import numpy as np

from robot_td3.sim.randomization import Parameters
from robot_td3.sim.settings import DcMotor, Joint, Motor, PositionServo, VelocityServo
from robot_td3.sim.urdf import Floats


class Actuators:
    """Every model is `gain * clip(command * a - position * b - speed * c) - drag * speed`.

    Drag is viscous friction and back-EMF, and still acts on a released joint.
    """

    def __init__(self, motors: Sequence[Motor], joints: dict[str, Joint], count: int) -> None:
        self._motors = motors
        self.joint_of = [list(joints).index(motor.joint) for motor in motors]
        self.parameters = Parameters(
            count,
            viscous=(joint.viscous for joint in joints.values()),
            strength=(motor.strength for motor in motors),
            resistance=(m.resistance_ohm if isinstance(m, DcMotor) else (1.0, 1.0) for m in motors),
        )
        self._from_command = np.zeros((len(motors), len(joints)))
        self._from_position, self._from_speed = np.zeros((2, len(joints)))
        self._limit = np.full(len(joints), np.inf)
        self._has_servo = any(isinstance(motor, VelocityServo | PositionServo) for motor in motors)
        for index, (motor, joint) in enumerate(zip(motors, self.joint_of, strict=True)):
            if isinstance(motor, VelocityServo):
                self._from_command[index, joint] = self._from_speed[joint] = motor.gain
                self._limit[joint] = motor.max_effort
            elif isinstance(motor, PositionServo):
                self._from_command[index, joint] = self._from_position[joint] = motor.stiffness
                self._from_speed[joint], self._limit[joint] = motor.damping, motor.max_effort
            else:
                self._from_command[index, joint] = 1.0
        self._gain, self._drag = np.zeros((2, count, len(joints)))
        self.powered = np.ones((count, 1))
        """1 while a robot's motors are driven, 0 while they are released."""

    def draw(self, row: int, generator: np.random.Generator | None) -> None:
        self.parameters.draw(row, generator)
        self._drag[row] = self.parameters["viscous"][row]
        for index, (motor, joint) in enumerate(zip(self._motors, self.joint_of, strict=True)):
            gain = self.parameters["strength"][row, index]
            if isinstance(motor, DcMotor):
                constant = motor.constant * gain
                gain = constant / self.parameters["resistance"][row, index]
                self._drag[row, joint] += gain * constant
            self._gain[row, joint] = gain

    def holding(self, state: Floats) -> Floats:
        """The commands that ask for no motion: a position servo's present position, and zero otherwise."""
        commands: Floats = (state[..., 0] * (self._from_position > 0))[..., self.joint_of]
        return commands

    def torques(self, commands: Floats, state: Floats) -> Floats:
        speed = state[..., 1]
        drive = commands.dot(self._from_command)
        if self._has_servo:
            drive -= state[..., 0] * self._from_position + speed * self._from_speed
            drive = np.minimum(np.maximum(drive, -self._limit), self._limit)
        torques: Floats = drive * self._gain * self.powered - self._drag * speed
        return torques

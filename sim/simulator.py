"""A batch of randomized robots, built from a URDF and the `[sim]` table alone."""

import math

import numpy as np

from robot_td3.sim.actuators import Actuators
from robot_td3.sim.delay import DelayLine
from robot_td3.sim.gears import Gears
from robot_td3.sim.pushes import Pushes
from robot_td3.sim.randomization import Parameters, Stream
from robot_td3.sim.ranges import fixed
from robot_td3.sim.sensors import Sensors
from robot_td3.sim.settings import Body, Joint, SimSettings
from robot_td3.sim.urdf import PAYLOAD, Floats, parse_urdf, with_payload
from robot_td3.sim.world import make_world

_ABSURD_SPEED = 1e5


class UnstableSimulationError(ValueError):
    """The physics step is too long for the robot's stiffness, damping or speed."""


class Simulator:
    """Call `reset` for each row, then repeat `send`, `advance` and `read`. Arrays have one row a robot."""

    def __init__(self, settings: SimSettings, urdf: str, count: int, period_s: float) -> None:
        self._settings = settings
        links = parse_urdf(urdf, settings.locked)
        masses = {
            link.name: settings.links.get(link.name, Body()).mass_scale or settings.mass_scale
            for link in links
        }
        for name, body in settings.links.items():
            if body.payload_kg[1]:
                links, masses[name + PAYLOAD] = with_payload(links, name), body.payload_kg
        moving = [link for link in links if link.moves]
        joints = {link.joint: settings.joints.get(link.joint, Joint()) for link in moving}
        self.joints = list(joints)
        self.steps_per_tick = math.ceil(period_s / settings.physics_step_s - 1e-9)
        self.step_s = period_s / self.steps_per_tick
        self._world = make_world(settings.engine, links, count, self.step_s)
        self.actuators = Actuators(list(settings.motors.values()), joints, count)
        self.sensors = Sensors(list(settings.sensors.values()), moving, settings.lost_readings, count)
        self.parameters = Parameters(
            count,
            mass=(masses[link.name] for link in links),
            dry=(joint.dry for joint in joints.values()),
            delay=[settings.delay_s],
            start=(bounds for joint in joints.values() for bounds in (joint.start, fixed(0.0))),
            training_start=(
                bounds
                for joint in joints.values()
                for bounds in (joint.training_start or joint.start, joint.training_speed)
            ),
        )
        geared = [self.joints.index(m.joint) for m in settings.motors.values() if m.rotor_inertia[1]]
        self._gears = Gears(links, geared, count, self.step_s) if geared else None
        impulses = [joint.push for joint in joints.values()]
        pushed = any(low or high for low, high, _ in impulses)
        self._pushes = Pushes(impulses, settings.push_every_s, count, self.step_s) if pushed else None
        jitter_s = settings.jitter_s
        self._jitter = Stream(count, 1, lambda generator, size: generator.uniform(-jitter_s, jitter_s, size))
        in_flight = math.ceil(settings.longest_delay_s / period_s) + 1
        self._delay = DelayLine(count, len(settings.motors), in_flight, self.step_s)
        self.state = np.zeros((count, len(moving), 2))
        """The true (position, speed) of each moving joint."""

    def reset(self, row: int, seed: int, *, training: bool = False, nominal: bool = False) -> bool:
        """Draw a new robot and start state. Returns whether it starts from the listed state, at rest.

        A `nominal` robot has the median of every range.
        """
        generator = np.random.default_rng(seed)
        source = None if nominal else generator
        self.parameters.draw(row, source)
        self.actuators.draw(row, source)
        self.sensors.draw(row, generator, nominal)
        self._jitter.restart(row, generator)
        if self._pushes:
            self._pushes.restart(row, generator)
        self._configure(row)
        usual = not training or generator.random() >= self._settings.training_start_share
        self.place(row, self.parameters["start" if usual else "training_start"][row].reshape(-1, 2))
        self.power(row, True)
        return usual

    def place(self, row: int, state: Floats) -> None:
        self.state[row] = state
        self._world.place(row, state)
        if self._gears:
            self._gears.place(row, state)

    def jam(self, row: int, joint: int) -> None:
        """Block a joint until the next reset, as an obstacle would."""
        self._configure(row, jammed=joint)

    def power(self, row: int, on: bool) -> None:
        """Drop the commands in flight, and either hold still or release the motors."""
        self.actuators.powered[row] = on
        self._delay.fill(row, self.actuators.holding(self.state[row]))

    def send(self, commands: Floats, *, elapsed_s: float = 0.0) -> None:
        """Send commands. `elapsed_s` of their delay has passed since the reading that they answer."""
        delay_s = (self.parameters["delay"] + self._jitter())[:, 0] - elapsed_s
        self._delay.send(commands, np.maximum(delay_s, 0.0))

    def advance(self, steps: int) -> Floats:
        """Run physics steps. Returns the true state after each: (step, robot, joint, [position, speed])."""
        path = np.empty((steps, *self.state.shape))
        state = self.state
        for index, commands in enumerate(self._delay.advance(steps)):
            if gears := self._gears:
                torques = gears.transmit(self.actuators.torques(commands, gears.as_motors_feel(state)), state)
            else:
                torques = self.actuators.torques(commands, state)
            if self._pushes:
                self._pushes.add_to(torques, self.actuators.powered)
            path[index] = state = self._world.step(torques)
        if not np.abs(state[..., 1]).max() < _ABSURD_SPEED:
            raise UnstableSimulationError(
                "the simulation became unstable: shorten sim.physics_step_s, or check inertias and gains"
            )
        self.state = state
        return path

    def read(self, *, steady: bool = False) -> Floats:
        return self.sensors.read(self.state, steady=steady)

    def close(self) -> None:
        self._world.close()

    def _configure(self, row: int, jammed: int | None = None) -> None:
        mass, dry = self.parameters["mass"][row], self.parameters["dry"][row].copy()
        if jammed is not None:
            dry[jammed] = 1e6
        if self._gears:
            inertia, backlash = (self.actuators.by_joint(name, row) for name in ("rotor_inertia", "backlash"))
            self._gears.configure(row, mass, inertia, backlash, dry)
            dry[self._gears.joints] = 0.0
        self._world.configure(row, mass.tolist(), dry.tolist())

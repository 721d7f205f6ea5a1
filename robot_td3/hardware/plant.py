"""One simulated robot in continuous time, as an emulated device sees it."""

import numpy as np

from robot_td3.arrays import Floats
from robot_td3.config import RobotConfig
from robot_td3.errors import InputError
from robot_td3.referee import HardLimits
from robot_td3.sim.faults import SensorFault
from robot_td3.sim.settings import Encoder
from robot_td3.sim.simulator import Simulator, UnstableSimulationError

_STEPS_A_TICK, _SHORTEST_STEP_S = 10, 0.001  # A reading can be one physics step old.
_MOST_STEPS_AT_ONCE = 1000


class Plant:
    """Starts released, in a start state of the config. Its parameters are drawn once, from `seed`.

    An arm would fall, so a robot with position servos is propped up where it is put, until it is powered.
    """

    def __init__(self, config: RobotConfig, seed: int) -> None:
        self._config = config
        step_s = min(config.sim.physics_step_s, max(config.period_s / _STEPS_A_TICK, _SHORTEST_STEP_S))
        settings = config.sim.model_copy(update={"physics_step_s": step_s})
        self.simulator = Simulator(settings, config.urdf_text, 1, config.period_s)
        self._limits = HardLimits(config.safety, config.layout)
        self.fault: SensorFault | None = None
        self.wiring = np.ones(len(config.sim.motors))
        """-1 for a motor that is wired backwards."""
        self.least_margin = np.inf
        """The closest that the true state has come to a hard limit."""
        self._steps = 0
        self._read_s = 0.0
        self.simulator.reset(0, seed)
        self.simulator.power(0, False)
        self._propped = self._has_servos = bool(config.layout.driven_by("position").any())

    @property
    def time_s(self) -> float:
        return self._steps * self.simulator.step_s

    def advance_to(self, time_s: float) -> None:
        sensors, last = self.simulator.sensors, int(time_s / self.simulator.step_s + 1e-9)
        if self._propped:
            self._steps = max(self._steps, last)
        while (steps := min(last - self._steps, _MOST_STEPS_AT_ONCE)) > 0:
            try:
                path = self.simulator.advance(steps)
            except UnstableSimulationError as error:
                raise InputError(f"{error}.") from error
            margin = self._limits.margin(sensors.true_values(path), sensors.true_rates(path))
            self.least_margin = min(self.least_margin, float(margin.min()))
            self._steps += steps

    def read(self, *, steady: bool = False) -> Floats | None:
        """None for a lost reading. A `steady` one is never lost."""
        values: Floats = self.simulator.read(steady=steady)[0]
        self._read_s = self.time_s
        if np.isnan(values[0]):
            return None
        return self.fault(values) if self.fault else values

    def drive(self, commands: Floats) -> None:
        # The drawn delay includes the time that the reading and the command spent on the wire.
        self.simulator.send((commands * self.wiring)[None], elapsed_s=self.time_s - self._read_s)

    def holding(self) -> Floats:
        """The commands that ask for no motion."""
        return self.simulator.actuators.holding(self.simulator.state[0])

    def power(self, on: bool) -> None:
        """Hold still, or release the motors."""
        self.simulator.power(0, on)
        self._propped &= not on

    def place_at_home(self) -> None:
        """What a user's hands do: put every joint at its home, at rest."""
        state = np.zeros_like(self.simulator.state[0])
        for name, sensor in self._config.sim.sensors.items():
            if isinstance(sensor, Encoder):
                state[self.simulator.joints.index(sensor.joint), 0] = self._config.safety.sensor(name).home
        self.simulator.place(0, state)
        self._propped = self._has_servos and not self.simulator.actuators.powered.any()

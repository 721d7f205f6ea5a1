"""The `[sim]` table: what the URDF does not say about a robot, as ranges drawn afresh each episode."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _pair(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value, value)


def _ordered(value: tuple[float, float]) -> tuple[float, float]:
    if value[0] > value[1]:
        raise ValueError(f"a range is [low, high], and {value[0]} is above {value[1]}")
    return value


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Range = Annotated[tuple[float, float], BeforeValidator(_pair), AfterValidator(_ordered)]
PositiveRange = Annotated[tuple[Positive, Positive], BeforeValidator(_pair), AfterValidator(_ordered)]
NonNegativeRange = Annotated[
    tuple[NonNegative, NonNegative], BeforeValidator(_pair), AfterValidator(_ordered)
]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True, defer_build=True)


class Joint(_Table):
    viscous: NonNegativeRange = (0.0, 0.0)
    """Viscous friction, N·m·s or N·s/m."""
    dry: NonNegativeRange = (0.0, 0.0)
    """Dry friction, which sticks, N·m or N."""
    start: Range = (0.0, 0.0)
    """Position at the start of an episode, at rest."""
    training_start: Range | None = None
    """Position at the start of the training episodes that begin elsewhere."""
    training_speed: Range = (0.0, 0.0)
    """Speed at the start of those episodes."""


class _Motor(_Table):
    joint: str
    strength: PositiveRange = (1.0, 1.0)
    """Scales the torque; for a DC motor, its constant."""


class TorqueMotor(_Motor):
    """The command is a torque or force."""

    model: Literal["torque"]


class DcMotor(_Motor):
    """The command is a voltage. Released, the motor's leads are shorted, as on a braking H-bridge."""

    model: Literal["dc"]
    constant: Positive
    """N·m/A, which equals V·s/rad."""
    resistance_ohm: PositiveRange


class VelocityServo(_Motor):
    """The command is a speed, followed by a proportional controller."""

    model: Literal["velocity"]
    gain: Positive
    """Torque per unit of speed error."""
    max_effort: Positive


class PositionServo(_Motor):
    """The command is a position, followed by a PD controller."""

    model: Literal["position"]
    stiffness: Positive
    damping: NonNegative
    max_effort: Positive


class Encoder(_Table):
    kind: Literal["encoder"]
    joint: str
    counts: Positive
    """Counts a turn, or a metre on a sliding joint."""
    zero: Range = (0.0, 0.0)
    """Error of the zero position."""
    noise: NonNegative = 0.0
    """Standard deviation, before rounding to counts."""


class Gauge(_Table):
    """A health reading, in °C or volts, constant through an episode."""

    kind: Literal["temperature", "voltage"]
    value: Range
    noise: NonNegative = 0.0


Motor = Annotated[TorqueMotor | DcMotor | VelocityServo | PositionServo, Field(discriminator="model")]
Sensor = Annotated[Encoder | Gauge, Field(discriminator="kind")]


class SimSettings(_Table):
    engine: Literal["pybullet", "mujoco"] = "pybullet"
    physics_step_s: Annotated[float, Field(ge=1e-5, le=0.02)] = 0.002
    """Longest physics step. It is shortened to fit a whole number of times into a tick."""
    mass_scale: PositiveRange = (0.8, 1.2)
    """Scales each link's mass and inertia, link by link."""
    delay_s: NonNegativeRange = (0.0, 0.02)
    """From a reading to its command's effect."""
    jitter_s: NonNegative = 0.002
    """Each command's delay varies by up to this much."""
    lost_readings: Annotated[float, Field(ge=0, lt=1)] = 0.01
    """Share of readings lost whole."""
    training_start_share: Share = 0.5
    """Share of training episodes that use `training_start` and `training_speed`."""
    joints: dict[str, Joint] = {}
    motors: Annotated[dict[str, Motor], Field(min_length=1, max_length=32)]
    sensors: Annotated[dict[str, Sensor], Field(min_length=1, max_length=48)]

    @property
    def longest_delay_s(self) -> float:
        return self.delay_s[1] + self.jitter_s

    def weakest(self, motor: str) -> float:
        """The least acceleration that a motor gives in these ranges, as a share of the nominal robot's."""
        settings = self.motors[motor]
        share = settings.strength[0] / self.mass_scale[1]
        if isinstance(settings, DcMotor):
            share *= sum(settings.resistance_ohm) / 2 / settings.resistance_ohm[1]
        return share

"""The supervisor: decides at each tick who drives each robot, and what is really sent."""

from dataclasses import dataclass

import numpy as np

from robot_td3.safety.envelope import Envelope
from robot_td3.safety.fallbacks import Fallback, Situation, Steer
from robot_td3.safety.faults import EMERGENCY, EXPLANATIONS, STOP, TAKEOVER, Ending, Fault, Mode
from robot_td3.safety.layout import Bools, Estimate, Floats, Ints, Layout
from robot_td3.safety.limits import Limiter
from robot_td3.safety.monitors import Monitors
from robot_td3.safety.rest import RestDetector
from robot_td3.safety.settings import SafetySettings

PARKED_SHARE = 0.25
"""Of the rest band. A released robot coasts, so it must be stiller than one that may be armed."""
# NumPy compares with a plain int several times faster than with an enum member.
_POLICY, _FALLBACK, _PARKING, _STOPPED = (int(mode) for mode in Mode if mode != Mode.DISARMED)


@dataclass(frozen=True, slots=True)
class Decision:
    """One row a robot. Send `command` in the modes policy, fallback and parking, and nothing otherwise."""

    command: Floats
    mode: Ints
    faults: Ints


class Supervisor:
    """Starts disarmed. Stopped is latched: only `arm` leaves it.

    In a `dry_run` no command reaches a motor, so the monitors that expect motion from one are off.
    """

    def __init__(
        self, settings: SafetySettings, layout: Layout, fallback: Fallback, count: int, dry_run: bool = False
    ) -> None:
        layout.check(settings)
        self._settings = settings
        self._fallback = fallback
        self._dry_run = dry_run
        self._park = Steer(settings, layout, "home")
        self.limiter = Limiter(settings, layout)
        self.envelope = Envelope(settings, layout)
        self._monitors = Monitors(settings, layout, self.envelope, count)
        self._rest = RestDetector(settings, layout, count, PARKED_SHARE)
        self.mode = np.zeros(count, np.int64)
        self.sent = np.zeros((count, len(layout.commands)))
        self.ending = np.zeros(count, np.int64)
        """For a stopped robot, what its motors do."""
        self.proven_ending = self.unproven_ending = Ending[settings.stop.emergency.upper()]
        """The emergency action once the wiring is proven, and until then."""
        if self.proven_ending == Ending.BRAKE:
            self.unproven_ending = Ending.RELEASE if layout.driven_by("effort").all() else Ending.HOLD
        self._no_faults = self._faults = np.zeros(count, np.int64)
        self._ramp_from = np.zeros_like(self.sent)
        self._anchor = np.zeros((count, len(layout.sensors)))
        self._armed_s = np.zeros((count, 1))
        self._entered_s, self._troubled_s = np.zeros((2, count))
        self._takeovers_s = np.zeros((count, settings.max_takeovers))
        self._routine = False
        """Whether every policy drives with full authority, so that a tick with no fault changes nothing."""

    def arm(self, rows: Bools, position: Floats, at_rest: Bools) -> None:
        """Hand robots to the policy. The wiring is checked only on those that start `at_rest`."""
        self.mode = np.where(rows, _POLICY, self.mode)
        self.sent = np.where(rows[:, None], self.limiter.neutral(position), self.sent)
        self._ramp_from[rows] = self.sent[rows]
        self._armed_s[rows] = 0.0
        self._takeovers_s[rows] = -np.inf
        self._monitors.reset(rows, at_rest)
        self._routine = False

    def step(self, estimate: Estimate, proposed: Floats, events: int = 0) -> Decision:
        """`events` are fault bits from outside, such as a stop request. They apply to every robot."""
        self._armed_s += estimate.tick_s
        faults = self._monitors.check(estimate, None if self._dry_run else self.sent)
        finite = np.isfinite(proposed)
        if self._routine and faults is None and not events and np.count_nonzero(finite) == finite.size:
            self._faults = self._no_faults
            self.sent = self.limiter.slew(self.limiter.clip(proposed), self.sent)
        else:
            usable = np.logical_and.reduce(finite, axis=1)
            faults = (
                (self._no_faults if faults is None else faults) | events | ~usable * int(Fault.BAD_ACTION)
            )
            self._faults = faults * ((self.mode >= _POLICY) & (self.mode < _STOPPED))
            self._change_modes(estimate)
            self.sent = self._commands(estimate, np.where(usable[:, None], proposed, self.sent))
        return Decision(self.sent, self.mode, self._faults)

    def emergency_ending(self) -> Ints:
        """What each robot's motors must do if commands cease now. A reversed motor would brake backwards."""
        return np.where(self._monitors.wiring_proven(), self.proven_ending, self.unproven_ending)

    def explain(self, row: int) -> list[tuple[Fault, str]]:
        """One robot's faults at the last tick, in plain words."""
        named = self._monitors.tripped(row)
        faults = Fault(int(self._faults[row]))
        others = [(fault, "") for fault in faults if "{}" not in EXPLANATIONS[fault]]
        found = [(fault, name) for fault, name in named if name and fault in faults] + others
        return [(fault, EXPLANATIONS[fault].format(name)) for fault, name in found]

    def _change_modes(self, estimate: Estimate) -> None:
        settings, now_s = self._settings, self._armed_s[:, 0]
        tripped = (self._faults & TAKEOVER) != 0
        taken = tripped & (self.mode == _POLICY)
        if taken.any():
            self._flag(taken & (now_s - self._takeovers_s[:, 0] < settings.takeover_window_s), Fault.REPEATED)
            self._takeovers_s[taken] = np.column_stack([self._takeovers_s[taken, 1:], now_s[taken]])
            self._anchor[taken] = estimate.position[taken]
            self._enter(taken, _FALLBACK)

        recovering = self.mode == _FALLBACK
        if recovering.any():
            calm = np.logical_and.reduce(self.envelope.inside(estimate), axis=1)
            self._troubled_s = np.where(tripped | ~calm, now_s, self._troubled_s)
            self._flag(recovering & (now_s - self._entered_s > settings.recovery_s), Fault.FALLBACK_FAILED)
            self._enter(recovering & (now_s - self._troubled_s >= settings.calm_s), _POLICY)

        parking = self.mode == _PARKING
        if parking.any():
            self._flag(parking & (now_s - self._entered_s > settings.stop.park_timeout_s), Fault.PARK_TIMEOUT)
            self._enter(parking & self._rest.update(estimate.position, estimate.tick_s), _STOPPED)
        self._stop_on_faults()

    def _stop_on_faults(self) -> None:
        if not (self._faults & (STOP | EMERGENCY)).any():
            return
        stop = self._settings.stop
        stopping = ((self._faults & STOP) != 0) & (self.mode < _PARKING)
        self._rest.restart(stopping)
        parks = (stop.action == "park") | (self._faults & (STOP | EMERGENCY) == int(Fault.RETURN_REQUESTED))
        self._enter(stopping & parks, _PARKING)
        self._enter(stopping & ~parks, _STOPPED)
        self.ending[stopping] = Ending.HOLD if stop.action == "hold" else Ending.RELEASE
        aborting = (self._faults & EMERGENCY) != 0
        self._enter(aborting, _STOPPED)
        self.ending[aborting] = self.emergency_ending()[aborting]

    def _commands(self, estimate: Estimate, proposed: Floats) -> Floats:
        authority = self._armed_s / self._settings.ramp_s
        commands = self.limiter.clip(proposed)
        commands = np.where(
            authority < 1, self._ramp_from + authority * (commands - self._ramp_from), commands
        )
        driving = self.mode == _POLICY
        self._routine = bool(driving.all() and authority.min() >= 1)
        if driving.all():
            return self.limiter.slew(commands, self.sent)

        situation = Situation(estimate.position, estimate.velocity, self.sent, self._anchor)
        if (self.mode == _FALLBACK).any():
            rescue = self._ask_fallback(situation)
            usable = np.logical_and.reduce(np.isfinite(rescue), axis=1)
            self._flag((self.mode == _FALLBACK) & ~usable, Fault.FALLBACK_FAILED)
            self._stop_on_faults()
            commands = np.where((self.mode == _FALLBACK)[:, None], self.limiter.clip(rescue), commands)
        if (self.mode == _PARKING).any():
            homeward = self.limiter.clip(self._park(situation))
            commands = np.where((self.mode == _PARKING)[:, None], homeward, commands)
        active = (self.mode >= _POLICY) & (self.mode < _STOPPED)
        neutral = self.limiter.neutral(estimate.position)
        return np.where(active[:, None], self.limiter.slew(commands, self.sent), neutral)

    def _ask_fallback(self, situation: Situation) -> Floats:
        """The fallback may be a user's, so it gets copies, and any failure becomes NaN."""
        copies = (situation.position, situation.velocity, situation.sent, situation.anchor)
        try:
            commands = self._fallback(Situation(*(array.copy() for array in copies)))
            return np.asarray(commands, np.float64).reshape(self.sent.shape)
        except Exception:
            return np.full_like(self.sent, np.nan)

    def _flag(self, rows: Bools, fault: Fault) -> None:
        self._faults = self._faults | rows * int(fault)

    def _enter(self, rows: Bools, mode: int) -> None:
        self.mode = np.where(rows, mode, self.mode)
        self._entered_s[rows] = self._armed_s[rows, 0]

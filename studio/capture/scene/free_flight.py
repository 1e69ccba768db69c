"""Random, non-periodic trajectories with the dynamics of each kind of actor, for clips at video rate."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from studio.capture.frozen_model import Fraction, FrozenModel
from studio.capture.scene.paths import MIN_ALTITUDE_M, Point, Speed

FlightStyle = Literal["multirotor", "bird", "insect", "cruise", "drift", "sway"]
Samples = NDArray[np.float64]

HOVER_PROBABILITY = 0.3  # of each command to a multirotor
MIN_BOUNDING_FLAP_HZ = 9  # a bird with a faster wing beat bounds instead of gliding
GLIDE_WING_RAD, FOLDED_WING_RAD, WING_AMPLITUDE_RAD = 0.14, -0.75, 0.9
_STEP_S = 1 / 120
_MARGIN_S = 3  # simulated before and after the clip, so that filters have settled


class FreeFlight(FrozenModel):
    """A trajectory of `duration_s` that passes through `anchor_m` at `anchor_time_s`.

    - multirotor: hovers, accelerates, cruises and stops, as a pilot's commands change.
    - bird: turns and climbs smoothly, and alternates flapping with gliding or bounding.
    - insect: fast and erratic.
    - cruise: nearly straight at a constant speed, like an aircraft or a car.
    - drift: carried by the wind.
    - sway: oscillates around `anchor_m`.

    `flap_hz`, `glide_fraction` and `wingspan_m` apply to birds.
    """

    style: FlightStyle
    seed: int
    duration_s: float = Field(gt=0)
    anchor_m: Point
    anchor_time_s: float
    speed_m_s: Speed
    flap_hz: float = 0
    glide_fraction: Fraction = 0
    wingspan_m: float = 1

    def get_position(self, time_s: float) -> Point:
        trajectory = _simulate_flight(self)
        east, north, up = (
            float(np.interp(time_s, trajectory.times_s, axis)) for axis in trajectory.positions
        )
        return east, north, max(up, MIN_ALTITUDE_M)

    def sample_trajectory(self) -> Samples:
        """Return positions, shape (N, 3), at equal time steps during `duration_s`."""
        trajectory = _simulate_flight(self)
        points = trajectory.positions.T[
            (trajectory.times_s >= 0) & (trajectory.times_s <= self.duration_s + _STEP_S)
        ]
        return np.maximum(points, (-np.inf, -np.inf, MIN_ALTITUDE_M))

    def get_heading(self, time_s: float) -> float:
        """Return the bearing of the actor's forward axis at `time_s`, in radians."""
        trajectory = _simulate_flight(self)
        return float(np.interp(time_s, trajectory.times_s, trajectory.headings))

    def get_wing_angles(self, time_s: float, member_count: int) -> Samples:
        """Return the wing angle in radians at `time_s` of each of `member_count` unsynchronized birds."""
        trajectory = _simulate_flight(self)
        member_times_s = (time_s + 0.377 * np.arange(member_count)) % (self.duration_s + _MARGIN_S)
        return np.interp(member_times_s, trajectory.times_s, trajectory.wing_angles)


@dataclass(frozen=True)
class _Trajectory:
    """A flight sampled at `times_s`. `positions` has the shape (3, N)."""

    times_s: Samples
    positions: Samples
    headings: Samples
    wing_angles: Samples


class _SignalSampler:
    """Samples random signals over `times_s`."""

    def __init__(self, flight: FreeFlight) -> None:
        self.rng = np.random.default_rng(flight.seed)
        self.times_s = np.arange(-_MARGIN_S, flight.duration_s + _MARGIN_S, _STEP_S)

    def sample_log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.rng.random())

    def sample_noise(self, correlation_s: float) -> Samples:
        """Return smooth Gaussian noise of unit variance that changes over about `correlation_s`."""
        kernel = np.exp(-0.5 * np.arange(-3, 3, 2 * _STEP_S / correlation_s) ** 2)
        white_noise = self.rng.normal(size=len(self.times_s) + len(kernel) - 1)
        return np.convolve(white_noise, kernel / np.linalg.norm(kernel), "valid")

    def sample_noise_vectors(self, correlation_s: float) -> Samples:
        return np.array([self.sample_noise(correlation_s) for _ in range(3)])

    def sample_segment_indices(self, *mean_durations_s: float) -> NDArray[np.intp]:
        """Return each time's index in a series of segments whose durations cycle through `mean_durations_s`.

        The series starts at a random phase.
        """
        cycle_s = sum(mean_durations_s)
        cycle_count = math.ceil(3 * len(self.times_s) * _STEP_S / cycle_s) + 3
        means_s = np.tile(mean_durations_s, cycle_count)
        ends_s = np.cumsum(means_s * self.rng.uniform(0.4, 1.6, len(means_s)))
        return np.searchsorted(ends_s, self.times_s + _MARGIN_S + cycle_s * self.rng.random())

    def sample_headings(self, turn_rate: float, correlation_s: float) -> Samples:
        """Return bearings whose derivative has the standard deviation `turn_rate`, in radians a second."""
        return self.rng.uniform(0, math.tau) + _integrate(turn_rate * self.sample_noise(correlation_s))


@lru_cache(maxsize=512)
def _simulate_flight(flight: FreeFlight) -> _Trajectory:
    sampler = _SignalSampler(flight)
    wing_angles = np.zeros_like(sampler.times_s)
    if flight.style == "bird":
        positions, headings, wing_angles = _simulate_bird(flight, sampler)
    else:
        simulate_motion = {
            "multirotor": _simulate_multirotor,
            "insect": _simulate_insect,
            "cruise": _simulate_cruise,
            "drift": _simulate_drift,
            "sway": _simulate_sway,
        }[flight.style]
        positions, headings = simulate_motion(flight.speed_m_s, sampler)
    anchor_index = np.searchsorted(sampler.times_s, flight.anchor_time_s)
    offset = np.array(flight.anchor_m) - positions[:, anchor_index]
    return _Trajectory(sampler.times_s, positions + offset[:, None], headings, wing_angles)


def _simulate_multirotor(speed_m_s: float, sampler: _SignalSampler) -> tuple[Samples, Samples]:
    """Return the positions and headings of a drone that follows piecewise constant velocity commands."""
    rng = sampler.rng
    command_indices = sampler.sample_segment_indices(sampler.sample_log_uniform(1.5, 8))
    command_count = command_indices[-1] + 1
    is_moving = rng.random(command_count) >= HOVER_PROBABILITY
    commands = is_moving * _to_velocities(
        speed_m_s * rng.uniform(0.15, 1, command_count),
        rng.uniform(0, math.tau, command_count),
        rng.normal(0, 1.2, command_count) * (rng.random(command_count) < 0.5),
    )
    lag_s = rng.uniform(0.3, 0.8)
    velocities = np.array([_apply_lag(axis[command_indices], lag_s) for axis in commands])
    wind_offsets = sampler.sample_log_uniform(0.01, 0.08) * sampler.sample_noise_vectors(1.2)
    return _integrate(velocities) + wind_offsets, sampler.sample_headings(rng.uniform(0, 0.6), 2)


def _simulate_bird(flight: FreeFlight, sampler: _SignalSampler) -> tuple[Samples, Samples, Samples]:
    """Return the positions, headings and wing angles of a bird."""
    rng = sampler.rng
    is_bounding = flight.flap_hz >= MIN_BOUNDING_FLAP_HZ
    cycle_s = rng.uniform(0.45, 0.9) if is_bounding else sampler.sample_log_uniform(1.5, 7)
    pause_fraction = rng.uniform(0.2, 0.45) if is_bounding else flight.glide_fraction
    is_flapping = sampler.sample_segment_indices(cycle_s * pause_fraction, cycle_s * (1 - pause_fraction)) % 2
    effort = _apply_lag(is_flapping.astype(float), 0.015 if is_bounding else 0.06)
    flap_hz = flight.flap_hz * (rng.uniform(0.85, 1.15) + 0.05 * sampler.sample_noise(1))
    stroke = effort * rng.uniform(0.55, 1) * np.sin(math.tau * _integrate(flap_hz))
    rest_angles = GLIDE_WING_RAD + is_bounding * (1 - effort) * (FOLDED_WING_RAD - GLIDE_WING_RAD)
    # A bird climbs while it flaps and sinks in the pauses. Its body moves against each stroke.
    climb_m_s = (3.5 if is_bounding else 0.8) * _apply_lag(effort - (1 - pause_fraction), 0.1)
    climb_m_s += sampler.sample_log_uniform(0.15, 1.2) * sampler.sample_noise(2)
    headings = sampler.sample_headings(sampler.sample_log_uniform(0.05, 0.7), rng.uniform(1, 4))
    speeds_m_s = flight.speed_m_s * (1 + 0.12 * sampler.sample_noise(2))
    positions = _integrate(_to_velocities(speeds_m_s, headings, climb_m_s))
    positions[2] -= 0.025 * flight.wingspan_m * stroke
    return positions, headings, rest_angles + WING_AMPLITUDE_RAD * stroke


def _simulate_insect(speed_m_s: float, sampler: _SignalSampler) -> tuple[Samples, Samples]:
    headings = sampler.sample_headings(sampler.sample_log_uniform(1, 6), 0.3)
    speeds_m_s = 3 * speed_m_s * np.exp(0.4 * sampler.sample_noise(0.4))
    return _integrate(_to_velocities(speeds_m_s, headings, speed_m_s * sampler.sample_noise(0.3))), headings


def _simulate_cruise(speed_m_s: float, sampler: _SignalSampler) -> tuple[Samples, Samples]:
    headings = sampler.sample_headings(sampler.sample_log_uniform(0.002, 0.06), 6)
    climb_m_s = np.full_like(headings, sampler.rng.normal(0, 0.06) * speed_m_s)
    return _integrate(_to_velocities(np.full_like(headings, speed_m_s), headings, climb_m_s)), headings


def _simulate_drift(speed_m_s: float, sampler: _SignalSampler) -> tuple[Samples, Samples]:
    speeds_m_s = 0.4 * speed_m_s * (1 + 0.2 * sampler.sample_noise(2))
    climb_m_s = 0.1 * speed_m_s * sampler.sample_noise(2)
    velocities = _to_velocities(speeds_m_s, sampler.sample_headings(0.15, 2), climb_m_s)
    return _integrate(velocities), sampler.sample_headings(0.8, 1)


def _simulate_sway(speed_m_s: float, sampler: _SignalSampler) -> tuple[Samples, Samples]:
    offsets = 0.04 * speed_m_s * sampler.sample_noise_vectors(sampler.sample_log_uniform(0.25, 1))
    return offsets * np.array([[1], [1], [0.4]]), sampler.sample_headings(0.3, 0.4)


def _to_velocities(ground_speeds: Samples, headings: Samples, climb_rates: Samples) -> Samples:
    return np.array([ground_speeds * np.sin(headings), ground_speeds * np.cos(headings), climb_rates])


def _integrate(rates: Samples) -> Samples:
    return np.cumsum(rates, axis=-1) * _STEP_S


def _apply_lag(signal: Samples, time_constant_s: float) -> Samples:
    """Return the response to `signal` of a critically damped second-order system."""
    delays = np.arange(0, 8, _STEP_S / time_constant_s)
    kernel = delays * np.exp(-delays)
    return np.convolve(np.pad(signal, (len(kernel) - 1, 0), "edge"), kernel / kernel.sum(), "valid")

"""Built-in linear dynamical systems. Each returns a model file's arrays."""

from typing import Any

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.errors import InputError
from wsn_sim.models.load_linear import MAX_LINEAR_STATES
from wsn_sim.models.settings import ModelSettings
from wsn_sim.threads import one_thread

# The moving target, in metres and epochs.
_ROAMING = 30.0  # the standard deviation of its position along each axis
_SPEED = 1.0  # and of its velocity
_VELOCITY_KEPT = 0.95  # from one epoch to the next
_DEPTH_NOISE = 8.0
_ACROSS_NOISE = 2.0
_SPEED_NOISE = 0.5

_FIELD_KEPT = 0.99  # the share of the field that does not leak away in an epoch


def generated(settings: ModelSettings, neighbours: tuple[int, Ints] | None) -> dict[str, Any]:
    """The arrays of the generator that `settings` names. `neighbours` is the count of sites, and edges."""
    given = settings.model_dump(include={"sensors", "coupling", "noise"}, exclude_none=True)
    if settings.generator == "moving_target":
        return moving_target(np.random.default_rng(settings.seed), **given)
    if neighbours is None:
        raise InputError("model.generator: diffusion needs the deployment's sites.")
    sites, edges = neighbours
    if sites > MAX_LINEAR_STATES:
        raise InputError(
            f"model: diffusion would have {sites:,} states, and the limit is {MAX_LINEAR_STATES:,}."
        )
    if given.get("coupling", 0) < 0:
        raise InputError("model.coupling: a diffusion's flow cannot be negative.")
    with one_thread():
        return diffusion(edges, **given | {"sensors": sites})


def moving_target(rng: np.random.Generator, sensors: int = 8, noise: float = 1.0) -> dict[str, Any]:
    """A target with state (x, y, vx, vy), which wanders about the origin, seen by sensors around it.

    Each reads x and y, four times better across its line of sight to the origin than along it, and the
    speed along that line. `noise` multiplies the readings' standard deviations.
    """
    pull = (_SPEED / _ROAMING) ** 2  # towards the origin; this makes the spreads of the two as above
    one_axis = np.array([[1 - pull, _VELOCITY_KEPT], [-pull, _VELOCITY_KEPT]])
    push = _SPEED**2 * (1 - _VELOCITY_KEPT**2) * np.ones((2, 2))  # a change of speed moves it too

    bearings = rng.uniform(0, 2 * np.pi, sensors)
    along = np.stack([np.cos(bearings), np.sin(bearings)], axis=1)
    on_line = along[:, :, None] * along[:, None, :]
    measurement = np.zeros((sensors, 3, 4))
    measurement[:, :2, :2] = np.eye(2)
    measurement[:, 2, 2:] = along
    covariance = np.zeros((sensors, 3, 3))
    covariance[:, :2, :2] = _DEPTH_NOISE**2 * on_line + _ACROSS_NOISE**2 * (np.eye(2) - on_line)
    covariance[:, 2, 2] = _SPEED_NOISE**2
    return {
        "state_names": ["x (m)", "y (m)", "vx (m an epoch)", "vy (m an epoch)"],
        "dynamics": np.kron(one_axis, np.eye(2)),
        "process_noise": np.kron(push, np.eye(2)),
        "measurement": measurement,
        "measurement_noise": noise**2 * covariance,
    }


def diffusion(edges: Ints, sensors: int, coupling: float = 0.1, noise: float = 0.3) -> dict[str, Floats]:
    """A quantity, such as heat, with a value at each sensor's site that the sensor reads with `noise`.

    In an epoch it flows along each edge at `coupling` times the difference, and a little leaks away. Random
    gains and losses are alike at neighbouring sites, and give the field a mean variance of 1.
    """
    laplacian = np.zeros((sensors, sensors))
    laplacian[edges[:, 0], edges[:, 1]] = laplacian[edges[:, 1], edges[:, 0]] = -1
    laplacian -= np.diag(laplacian.sum(axis=1))
    roughness, modes = np.linalg.eigh(laplacian)
    roughness = np.maximum(roughness, 0)
    kept = _FIELD_KEPT * np.exp(-coupling * roughness)
    stirred = 1 / (1 + roughness)
    stirred /= (stirred / (1 - kept**2)).mean()
    return {
        "dynamics": (modes * kept) @ modes.T,
        "process_noise": (modes * stirred) @ modes.T,
        "measurement": np.eye(sensors)[:, None, :],
        "measurement_noise": np.full((sensors, 1, 1), noise**2),
    }

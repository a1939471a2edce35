"""Inference on linear dynamical systems with normal noise, as functions of arrays."""

from wsn_sim.inference.gaussian.divergence import kl_divergence
from wsn_sim.inference.gaussian.filters import KalmanFilter, kalman_filter
from wsn_sim.inference.gaussian.smoother import kalman_smoother
from wsn_sim.inference.gaussian.system import Gaussians, LinearSensors, LinearSystem, stationary_covariance

__all__ = [
    "Gaussians",
    "KalmanFilter",
    "LinearSensors",
    "LinearSystem",
    "kalman_filter",
    "kalman_smoother",
    "kl_divergence",
    "stationary_covariance",
]

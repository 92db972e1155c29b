"""A read-only view of one simulator or of many, so that a task's rules are written once."""

from typing import Any

import numpy as np

from rlhf.core.transitions import Array

_CONTACT_DISTANCE = 0.01  # meters: nearer to the floor than this looks like contact in a video


class State:
    """Live arrays of an `MjData` or a `Batch`; the latter have a leading axis of simulators."""

    def __init__(self, model: Any, simulator: Any) -> None:
        self.model = model
        self.qpos: Array = simulator.qpos
        self.qvel: Array = simulator.qvel
        self.xpos: Array = simulator.xpos
        self.site_xpos: Array = simulator.site_xpos
        self.geom_xpos: Array = simulator.geom_xpos
        self.geom_xmat: Array = simulator.geom_xmat
        self.qfrc_constraint: Array = simulator.qfrc_constraint

    def compute_clearances(self) -> Array:
        """(..., limbs): how far each capsule's lowest point is above the floor, which is geom 0."""
        centers, extents = self.measure_capsules()
        return np.asarray(centers - np.abs(extents))

    def measure_capsules(self) -> tuple[Array, Array]:
        """Return (..., limbs) clearances at the centers, and how much higher one end is."""
        radius, half_length = self.model.geom_size[1:, :2].T
        return self.geom_xpos[..., 1:, 2] - radius, self.geom_xmat[..., 1:, 8] * half_length

    def detect_contacts(self) -> Array:
        """(..., limbs): whether each capsule is on the floor."""
        return self.compute_clearances() < _CONTACT_DISTANCE


def compute_hopper_spins(rates: Array) -> Array:
    """(..., joints) rates -> (..., limbs): how fast each of Hopper's limbs turns backward."""
    return np.asarray((rates[..., 2:] * [-1, 1, 1, 1]).cumsum(axis=-1))

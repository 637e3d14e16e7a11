"""The scale of some variables: between the user's numbers and ones of about unit size."""

from typing import Any, NamedTuple

import numpy as np

from gpssm.errors import DataError
from gpssm.gaussian.distributions import Gaussian


class Scale(NamedTuple):
    """offset + size · scaled is the user's number or, where `logged`, a soft logarithm of it.

    That is log((x + √(x² + floor²)) / 2), which at a floor of zero is the logarithm itself.
    """

    offset: np.ndarray
    size: np.ndarray
    logged: np.ndarray
    floor: np.ndarray

    @classmethod
    def plain(cls, offset: np.ndarray, size: np.ndarray) -> Scale:
        return cls(offset, size, np.zeros(len(size), bool), np.zeros(len(size)))

    @classmethod
    def of(cls, table: np.ndarray, logged: Any = False, floor: Any = 0.0) -> Scale:
        logged, floor = (
            np.array(np.broadcast_to(part, table.shape[1])) for part in (logged, floor)
        )
        table = cls(floor, floor, logged, floor).warped(table)
        offset, size = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
        # A column that never changes has no scale of its own but its magnitude.
        flat = size <= 1e-13 * np.abs(offset)
        magnitude = np.where((offset == 0) | logged, 1.0, np.abs(offset))
        return cls(offset, np.where(flat, magnitude, size), logged, floor)

    @property
    def unit(self) -> np.ndarray:
        """One scaled unit in the user's, at the typical level."""
        return self.slope(self.restored(0.0 * self.size))

    @property
    def positive(self) -> np.ndarray:
        """A floor lets a logged variable pass through zero."""
        return self.logged & (self.floor == 0)

    def slope(self, values: np.ndarray) -> np.ndarray:
        """One scaled unit in the user's, at these levels."""
        return self.size * np.where(self.logged, np.hypot(values, self.floor), 1.0)

    def checked(self, name: str, states: np.ndarray) -> np.ndarray:
        if (self.positive & (states <= 0)).any():
            raise DataError(f"{name} must be above zero for each positive state.")
        return states

    def warped(self, values: np.ndarray) -> np.ndarray:
        if not self.logged.any():
            return values
        with np.errstate(all="ignore"):  # each branch fails where it is not taken
            total = np.abs(values) + np.hypot(values, self.floor)
            lifted = np.where(values >= 0, total, self.floor**2 / total) / 2
            return np.where(self.logged, np.log(lifted), values)

    def unwarped(self, warped: np.ndarray) -> np.ndarray:
        if not self.logged.any():
            return warped
        level = np.exp(np.clip(warped * self.logged, -300, 300))
        return np.where(self.logged, level - self.floor**2 / (4 * level), warped)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return (self.warped(values) - self.offset) / self.size

    def restored(self, values: np.ndarray) -> np.ndarray:
        return self.unwarped(self.offset + self.size * values)

    def restored_cov(self, cov: np.ndarray) -> np.ndarray:
        """At the typical level."""
        return cov * np.outer(self.unit, self.unit)

    def restored_gaussian(self, state: Gaussian) -> Gaussian:
        """The moments of states, which where logged are log-normal, or the sinh of a normal."""
        mean, cov = self.offset + self.size * state.mean, state.cov * np.outer(self.size, self.size)
        if not self.logged.any():
            return Gaussian(mean, cov)
        median, lift = (
            self.unwarped(mean),
            np.exp(0.5 * self.logged * np.einsum("...ii->...i", cov)),
        )
        mean, slope = lift * median, lift * self.slope(median) / self.size
        both = np.outer(self.logged, self.logged)
        odd = np.where(both, np.sinh(cov * both), cov) * slope[..., :, None] * slope[..., None, :]
        even = 2 * np.sinh(cov * both / 2) ** 2 * mean[..., :, None] * mean[..., None, :]
        return Gaussian(mean, odd + even)

    def joined(self, other: Scale) -> Scale:
        return Scale(*map(np.append, self, other, strict=True))

    def part(self, chosen: Any) -> Scale:
        return Scale(*(field[chosen] for field in self))

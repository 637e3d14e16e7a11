"""The states and inputs that f depends on: their names, their ranges, and where to hold them."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from gpssm.data.names import fold, listed, matches
from gpssm.errors import DataError
from gpssm.plots.fitted import Fitted
from gpssm.plots.marks import spans_decades
from gpssm.prediction.transition import TransitionPosterior
from gpssm.preparation.options import numbers

MARGIN = 0.15  # of the training range, shown on either side of it
MOST_NAMED = 6  # in a title


class Variables:
    """States, then inputs, each known by its place. `held` is where those not drawn stay."""

    def __init__(self, fit: Fitted, at: Mapping[str, float] | None = None) -> None:
        record, self._fit = fit.record, fit
        self.states = len(record.state_names)
        self.names = (*record.state_names, *record.columns.inputs)
        self.scale = record.units.variables(self.states)
        visited = record.members[0].model.visited
        self.lows, self.highs = self.scale.restored(visited)
        self.in_decades = self.scale.positive & [
            *map(spans_decades, self.scale.restored(visited).T)
        ]
        # Zero is the training mean, except of a hidden state, which may never go near it.
        near = (visited[0] <= 0) & (visited[1] >= 0)
        self.held = self.scale.restored(np.where(near, 0.0, visited.mean(0)))
        if not isinstance(at, Mapping | None):
            raise DataError(f"at must be a dict, such as {{{self.names[-1]!r}: 1.0}}, not {at!r}.")
        self._given = {self.find(name): value for name, value in (at or {}).items()}
        for place, value in self._given.items():
            option = f"at[{self.names[place]!r}]"
            if (number := numbers(option, value)).size != 1:
                raise DataError(f"{option} must be one number, not {value!r}.")
            self.held[place] = self.scale.part(place).checked(option, number).item()

    def find(self, name: Any) -> int:
        return _place(name, self.names, "state or input")

    def find_state(self, name: Any) -> int:
        return _place(name, self.names[: self.states], "state")

    def grid(self, place: int, count: int, margin: float = MARGIN) -> np.ndarray:
        """A little beyond the training range, but never across zero if the data kept above it."""
        if place in self._given:
            raise DataError(f"{self.names[place]!r} is on an axis, so leave it out of at.")
        low, high = self.lows[place], self.highs[place]
        if self.in_decades[place]:
            return low * (high / low) ** np.linspace(-margin / 2, 1 + margin / 2, count)
        extra = margin * (high - low or self.scale.unit[place])
        return np.linspace(max(low - extra, low / 2 if low >= 0 else -np.inf), high + extra, count)

    def posterior(self, moving: Mapping[int, np.ndarray], part: str) -> TransitionPosterior:
        """Of f, as the variables at these places move and the rest are held."""
        points = np.column_stack(
            np.broadcast_arrays(*(moving.get(place, at) for place, at in enumerate(self.held)))
        )
        x, u = np.hsplit(points, [self.states])
        return self._fit.transition(x, u if u.size else None, part=part)

    def held_at(self, *moving: int) -> str:
        others = [
            f"{name}={value:.4g}"  # no spaces, at which a title could wrap
            for place, (name, value) in enumerate(zip(self.names, self.held, strict=True))
            if place not in moving
        ]
        if len(others) > MOST_NAMED:
            return f"with {len(others)} other variables held"
        return f"at {', '.join(others)}" if others else ""


def _place(name: Any, names: Sequence[str], role: str) -> int:
    if found := matches(str(name), names):
        return found[0]
    folded = [fold(known) for known in names]
    # A name is often typed without its unit, which leaves it too short to count as close.
    close = get_close_matches(fold(name), folded, 1) or [k for k in folded if fold(name) in k]
    guess = f"Did you mean {names[folded.index(close[0])]!r}? " if close else ""
    raise DataError(f"There is no {role} {name!r}. {guess}Choose from {listed(names)}.")

"""`Linearisation`: a model's tangent, and that as a python-control system."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpssm.errors import DataError
from gpssm.export.extras import extra


class Signals(NamedTuple):
    """What a linear system needs besides its matrices."""

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    interval: float  # between rows
    continuous: bool
    delay: tuple[int, ...]  # rows, for each input


@dataclass(frozen=True, eq=False)
class Linearisation:
    """f(x + δx, u + δu) ≈ value + A δx + B δu, and the outputs change by C δx + D δu.

    Several points are stacked along a first axis.
    """

    A: np.ndarray
    B: np.ndarray
    A_std: np.ndarray
    B_std: np.ndarray
    value: np.ndarray
    cov: np.ndarray  # of the entries of [A B], row by row
    C: np.ndarray
    D: np.ndarray
    signals: Signals = field(repr=False)

    def __iter__(self) -> Any:
        return iter((self.A, self.B, self.A_std, self.B_std, self.value, self.cov))

    def of_point(self, place: int) -> Linearisation:
        stacks = {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **{name: stack[place] for name, stack in stacks.items()})

    def to_control(self) -> Any:
        """A `control.StateSpace` of the changes from this point, with its sample time.

        Each row of dead time is one more state, after the model's own.
        """
        if self.A.ndim > 2:
            raise DataError("to_control needs the tangent at one point. Give linearise one x.")
        control, signals = extra("control"), self.signals
        interval = 0 if signals.continuous else signals.interval
        system = control.ss(self.A, self.B, self.C, self.D, interval)
        if signals.continuous and any(signals.delay):  # which has no finite state in that time
            system = system.sample(signals.interval)
        size, waiting = len(self.A), sum(signals.delay)
        # Of the waiting inputs and then the new ones: which arrive now, and where the others go.
        sources = np.eye(waiting + len(signals.inputs))
        shifted: list[int] = []
        arriving, names = [], list(signals.states)
        for place, (name, rows) in enumerate(zip(signals.inputs, signals.delay, strict=True)):
            queue = [waiting + place, *range(len(shifted), len(shifted) + rows)]
            arriving.append(queue.pop())
            shifted += queue
            names += [f"{name}_lag_{lag + 1}" for lag in range(rows)]
        table = np.block(
            [
                [system.A, system.B @ sources[arriving]],
                [np.zeros((waiting, size)), sources[shifted]],
                [system.C, system.D @ sources[arriving]],
            ]
        )
        moves, reads = (np.hsplit(part, [len(names)]) for part in np.split(table, [len(names)]))
        named = {"states": names, "inputs": signals.inputs, "outputs": signals.outputs}
        # To python-control, a dot separates a system's name from a signal's.
        labels = {role: [name.replace(".", "_") for name in own] for role, own in named.items()}
        distinct = {role: own for role, own in labels.items() if len(set(own)) == len(own)}
        return control.ss(*moves, *reads, system.dt, **distinct)

"""Between the user's units and the scaled ones that a model works in."""

from dataclasses import dataclass

import numpy as np

from gpssm.data import Data, Run
from gpssm.inference.packing import steps_of
from gpssm.inference.system import Step
from gpssm.model.noise import COUNTS, among
from gpssm.model.scale import Scale

SHORTEST_GAP = 2.0**-20  # ticks


def acting_inputs(data: Data) -> np.ndarray:
    """All but each run's last row of inputs, which acts on nothing."""
    return np.concatenate([run.inputs[:-1] for run in data.runs])


def gaps_between(times: np.ndarray) -> np.ndarray:
    """Differences, less the rounding error that Unix seconds carry."""
    noise = 2 * np.spacing(np.abs(times).max(initial=np.finfo(np.float32).tiny))
    return np.diff(times).round(int(np.floor(-np.log10(noise))))


@dataclass(frozen=True)
class Units:
    outputs: Scale
    inputs: Scale
    observation_matrix: np.ndarray | None = None  # a given C, in the user's units
    leading_states: Scale | None = None  # where positivity or known physics sets their scale
    tick: float | None = None  # the unit of continuous time: about one gap between readings
    delay: tuple[int, ...] = ()  # rows of dead time, for each input; empty for none
    direct: tuple[bool, ...] = ()  # whether each input feeds through to the readings
    feedback: bool = False  # whether the training inputs were chosen from the readings
    noise: tuple[str, ...] = ()  # each output's kind, unless all are Gaussian
    impulses: tuple[tuple[int, int], ...] = ()  # each such input, and the state that it adds to
    indirect: bool = False  # whether a function reads the states, of which C is only a tangent
    irregular: bool = False  # whether training had censored readings or replicates
    first_step: float | None = None  # of the grid, in ticks, where the physics calls for a fine one

    @classmethod
    def of(cls, data: Data, observation_matrix: np.ndarray | None) -> Units:
        return cls(Scale.of(data.y), Scale.of(acting_inputs(data)), observation_matrix)

    @property
    def continuous(self) -> bool:
        return self.tick is not None

    @property
    def plain_readings(self) -> bool:
        """Whether each row is one Gaussian reading of a line, and each input is held."""
        return not (self.noise or self.impulses or self.indirect or self.irregular)

    @property
    def noise_free(self) -> Scale:
        """Of the outputs before their noise, which need no floor where states are positive."""
        floors = 0.0 if self.leading_states is None else self.leading_states.floor
        return self.outputs._replace(floor=np.resize(floors, len(self.outputs.size)))

    @property
    def counted(self) -> np.ndarray:
        """Which outputs are counts."""
        return among(self.noise or [""] * len(self.outputs.size), *COUNTS)

    @property
    def dosing(self) -> np.ndarray:
        """Which inputs are impulses."""
        return np.isin(np.arange(len(self.inputs.size)), [pair[0] for pair in self.impulses])

    @property
    def tick_rate(self) -> float:
        """Ticks per unit of the user's time, or 1 in discrete time."""
        return 1 / (self.tick or 1.0)

    def states(self, count: int) -> Scale:
        """The first states are the outputs where there is room.

        Hidden ones take the size of the first output, so that one given variance suits them all.
        """
        matrix, hidden = self.matrix(count), self.outputs.unit[0]
        if matrix is None:
            scale = Scale.plain(np.zeros(count), np.full(count, hidden))
        else:
            reach = np.linalg.norm(matrix / self.outputs.size[:, None], axis=0)
            sizes = 1 / np.where(reach, reach, 1 / hidden)
            scale = Scale.plain(np.linalg.pinv(matrix) @ self.outputs.offset, sizes)
        if self.leading_states is None:
            return scale
        leading = self.leading_states.part(slice(count))
        return leading.joined(scale.part(slice(len(leading.size), None)))

    def variables(self, count: int) -> Scale:
        return self.states(count).joined(self.inputs)

    def sensor(self, count: int) -> np.ndarray | None:
        """[C d] in scaled units, or None where it must be learnt."""
        matrix = self.matrix(count)
        if matrix is None:
            return None
        states, outputs = self.states(count), self.outputs
        slope = matrix * states.size / outputs.size[:, None]
        offset = (matrix @ states.offset - outputs.offset) / outputs.size
        return np.column_stack([slope, 0 * offset if self.indirect else offset])

    def matrix(self, count: int) -> np.ndarray | None:
        if self.observation_matrix is not None:
            if self.leading_states is None:
                return self.observation_matrix
            return np.pad(self.observation_matrix, ((0, 0), (0, count)))[:, :count]
        outputs = len(self.outputs.size)
        return np.eye(outputs, count) if count >= outputs else None

    def ticks(self, times: np.ndarray) -> np.ndarray:
        return np.maximum(gaps_between(times) * self.tick_rate, SHORTEST_GAP)

    def delayed(self, inputs: np.ndarray) -> np.ndarray:
        """What arrives in each row. Before the first row, its input is taken to have been held."""
        if not any(self.delay):
            return inputs
        sources = np.maximum(np.arange(len(inputs))[:, None] - np.array(self.delay), 0)
        return np.take_along_axis(inputs, sources, axis=0)

    def steps(self, run: Run) -> Step:
        gaps = self.ticks(run.times) if self.continuous and run.times is not None else 1.0
        inputs = self.delayed(self.inputs.scaled(run.inputs))
        steps = steps_of(self.outputs.scaled(run.outputs), inputs, gaps)
        repeated = run.repeated
        if repeated.any() and not self.continuous:
            steps = steps._replace(gap=steps.gap * ~repeated, repeated=1.0 * repeated)
        return self.dosed(steps._replace(censored=run.censored), repeated)

    def dosed(self, steps: Step, repeated: np.ndarray) -> Step:
        """With the impulses moved out of the inputs. Replicates share one, after them all."""
        if not self.impulses:
            return steps
        assert self.leading_states is not None
        unit, firsts = self.leading_states.unit, np.flatnonzero(~repeated)
        amounts = np.maximum.reduceat(self.inputs.restored(steps.arriving), firsts)
        impulse = np.zeros((len(repeated), len(unit)))
        for column, state in self.impulses:
            impulse[firsts[1:], state] += amounts[:-1, column] / unit[state]
        held = ~self.dosing
        return steps._replace(
            input=steps.input * held, arriving=steps.arriving * held, impulse=impulse
        )

"""What is to be learnt: the user's options, turned into structures and held numbers."""

from dataclasses import dataclass

import numpy as np

from gpssm.dynamics.model import Model
from gpssm.dynamics.structure import Structure
from gpssm.dynamics.units import Units
from gpssm.dynamics.user_functions import traced_shape
from gpssm.errors import DataError
from gpssm.learning.options import HOLDABLE, MOST_NUMBERS, Options, spread_over

RESOLUTION = 2.0**-20


def on_grid(values: np.ndarray) -> np.ndarray:
    """Training amplifies rounding errors, so the same data in other units must be the same bits."""
    return np.round(values / RESOLUTION) * RESOLUTION + 0.0


@dataclass(frozen=True)
class Task:
    options: Options
    units: Units

    def structure(self, states: int, inducing: int) -> Structure:
        outputs, inputs = len(self.units.outputs.size), len(self.units.inputs.size)
        structure = Structure(states, inputs, outputs, inducing, self.options.kernel)
        if structure.steering > MOST_NUMBERS:
            raise DataError(
                f"{states} states, {inputs} inputs and {inducing} inducing points make "
                f"{structure.steering} numbers to learn, and the limit is {MOST_NUMBERS}. "
                "Use fewer states or inducing points."
            )
        for name, array, shape in (
            ("observation_matrix", self.options.observation_matrix, (outputs, states)),
            ("inducing", self.options.inducing_points, (inducing, states + inputs)),
        ):
            if array is not None and array.shape != shape:
                raise DataError(f"{name} must have shape {shape}, not {array.shape}.")
        if traced_shape("kernel", structure.kernel, a=states + inputs, b=states + inputs):
            raise DataError("kernel(a, b) must return one number for two points.")
        self._given(structure)
        return structure

    def sensor(self, structure: Structure) -> np.ndarray | None:
        sensor = self.units.sensor(structure.states)
        return None if sensor is None else on_grid(sensor)

    def pinned(self, model: Model) -> Model:
        """The model with every value that the user gave."""
        return model.changed(**self._given(model.structure))

    def held(self, structure: Structure) -> np.ndarray:
        named = [block for name in self.options.hold for block in HOLDABLE[name]]
        held = structure.mask(*self._given(structure), *named)
        structure.unpack(held)["process_mixing"][np.triu_indices(structure.states)] = True
        return held

    def _given(self, structure: Structure) -> dict[str, np.ndarray]:
        options, states = self.options, self.units.states(structure.states)
        variables = states.joined(self.units.inputs)
        given = {}

        def log_scale(name: str, variance: np.ndarray, size: np.ndarray, what: str) -> np.ndarray:
            return np.log(np.sqrt(spread_over(name, variance, len(size), what)) / size)

        if (sensor := self.sensor(structure)) is not None:
            given["sensor"] = sensor
        for block, name, size, what in (
            ("log_sensor", "observation_noise", self.units.outputs.size, "output"),
            ("log_process", "process_noise", states.size, "state"),
            ("log_amplitude", "kernel_variance", states.size, "state"),
        ):
            if getattr(options, name) is not None:
                given[block] = log_scale(name, getattr(options, name), size, what)
        if options.process_noise is not None:
            given["process_mixing"] = np.zeros(())
        if options.lengthscales is not None:
            squared, what = options.lengthscales**2, "state and input"
            given["log_lengthscale"] = log_scale("lengthscales", squared, variables.size, what)
        if options.inducing_points is not None:
            given["inducing"] = variables.scaled(options.inducing_points)
        if options.initial_state is not None:
            mean, variance = options.initial_state
            given["log_initial"] = log_scale("initial_state", variance, states.size, "state")
            given["initial_mean"] = states.scaled(mean)
        if options.mean != "linear":
            given["linear"] = np.zeros(structure.shapes["linear"])
            if options.mean == "zero":
                given["linear"] -= structure.identity
                given["linear"][:, -1] = -states.offset / states.size
        return {name: on_grid(block) for name, block in given.items()}

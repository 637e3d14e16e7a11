"""What is to be learnt: the user's options, turned into structures and held numbers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpssm.data import Columns
from gpssm.errors import DataError
from gpssm.model.dynamics import SWITCHED_OFF
from gpssm.model.layout import Layout
from gpssm.model.link import Link
from gpssm.model.model import Model
from gpssm.model.noise import COUNTS, among
from gpssm.model.physics import Known, Physics
from gpssm.model.run_effects import WithEffects
from gpssm.model.structure import Structure
from gpssm.model.units import Units
from gpssm.model.user_functions import frozen, frozen_kernel
from gpssm.preparation.indirect import sensor_of
from gpssm.preparation.options import HOLDABLE, MOST_NUMBERS, Options, spread_over
from gpssm.preparation.setting import state_names
from gpssm.variational.methods import METHODS

RESOLUTION = 2.0**-20
IGNORED = 20.0  # the log lengthscale of a variable that the GP does not depend on
STILL = 1e-5  # the process noise of a run's effect, and the level of an empty positive state
# What a run's effect on a parameter has in place of dynamics. Only its spread is learnt.
AT_REST = {
    **dict.fromkeys(
        ("weights", "linear", "log_linear_scale", "process_mixing", "initial_mean"), 0.0
    ),
    "log_amplitude": np.log(SWITCHED_OFF),
    "log_process": np.log(STILL),
}


def on_grid(values: np.ndarray) -> np.ndarray:
    """Training amplifies rounding errors, so the same data in other units must be the same bits."""
    return np.round(values / RESOLUTION) * RESOLUTION + 0.0


@dataclass(frozen=True)
class Task:
    options: Options
    units: Units
    columns: Columns

    def structure(self, states: int, inducing: int) -> Structure:
        outputs, inputs = len(self.units.outputs.size), len(self.units.inputs.size)
        kind = self.units.continuous, self.physics, bool(self.units.outputs.logged.any())
        kernel = frozen_kernel(self.options.kernel, states + inputs)
        structure = replace(
            Structure(states, inputs, outputs, inducing, kernel, *kind),
            noise=self.units.noise * bool(among(self.units.noise, "student", *COUNTS).any()),
            readout=self.readout,
            effects=len(self.options.varying),
            dosed=bool(self.units.impulses),
        )
        if (count := Layout(structure).predictive) > MOST_NUMBERS:
            raise DataError(
                f"{states} states, {inputs} inputs and {inducing} inducing points make "
                f"{count} numbers to learn, and the limit is {MOST_NUMBERS}. "
                "Use fewer states or inducing points."
            )
        own = states - structure.effects
        for name, array, shape in (
            ("observation_matrix", self.options.observation_matrix, (outputs, own)),
            ("inducing", self.options.inducing_points, (inducing, own + inputs)),
        ):
            if array is not None and array.shape != shape:
                raise DataError(f"{name} must have shape {shape}, not {array.shape}.")
        self._given(structure)
        return structure

    @property
    def needs_whole_runs(self) -> bool:
        """Neither a given initial state nor numbers for each step suit a window of a run."""
        method = METHODS.get(self.options.method)
        return self.starts_matter or bool(method and method.local)

    @property
    def starts_matter(self) -> bool:
        """Whether a run's first state is unlike its later ones, so that no run may be cut."""
        options = self.options
        return options.initial_state is not None or bool(options.varying or options.impulses)

    def unconstrained(self) -> Task:
        """The same data, with nothing given or held."""
        return replace(self, options=Options(kernel=self.options.kernel, seed=self.options.seed))

    def sensor(self, structure: Structure) -> np.ndarray | None:
        sensor = self.units.sensor(structure.states)
        return None if sensor is None else on_grid(sensor)

    def pinned(self, model: Model) -> Model:
        """The model with every value that the user gave."""
        layout, given = Layout(model.structure), self._given(model.structure)
        model = layout.unravel(np.where(np.isnan(given), layout.ravel(model), given), model)
        if model.structure.linked:
            outputs = self.units.outputs
            floor = np.where(outputs.logged, np.maximum(outputs.floor, 1e-300), 1.0)
            log_floor = np.log(floor) - outputs.offset
            link = on_grid(outputs.logged * np.array([outputs.size, log_floor]))
            model = model.changed(link=Link(*link))
        if model.structure.readout:
            model = model.changed(frame=np.array(self.units.outputs[:3], float))
        if model.structure.physics or model.structure.readout:
            variables, priors = self.units.variables(model.structure.states), self._priors
            model = model.changed(
                offsets=np.append(variables.offset, priors[0]),
                sizes=np.append(variables.size, priors[1]),
                tick=np.array(1 / self.units.tick_rate),
            )
        return model

    def held(self, structure: Structure) -> np.ndarray:
        """A mask over the model's `Layout`."""
        named = [block for name in self.options.hold for block in HOLDABLE[name]]
        # A sensor that could be learnt along with the states would leave their basis open.
        named += ["sensor"] * (self.sensor(structure) is not None)
        layout = Layout(structure)
        held = layout.mask(*named) | ~np.isnan(self._given(structure))
        layout.unpack(held)["process_mixing"][np.triu_indices(structure.states)] = True
        return held

    @property
    def _priors(self) -> np.ndarray:
        """The parameters' centres, and their spreads."""
        priors = self.options.parameters.values()
        return np.reshape([(prior.centre, prior.spread) for prior in priors], (-1, 2)).T

    @cached_property
    def physics(self) -> Physics | None:
        return self._frozen(self.options.known, 0.0 if self.units.continuous else 1.0)

    @cached_property
    def readout(self) -> Physics | None:
        given = self.options.sensor is not None or self.options.observation_matrix is not None
        return (
            self._frozen(sensor_of(self.options), None) if given and self.units.indirect else None
        )

    def _frozen(self, known: Known | None, carried: float | None) -> Physics | None:
        options, priors = self.options, self.options.parameters
        states = options.implied_states(len(self.columns.inputs))
        if known is None or states is None:
            return None
        if options.varying:
            positive = {name: priors[name].positive for name in options.varying}
            known, states = WithEffects(known, positive, carried), states + len(positive)
        examples = (
            np.ones(states),
            np.ones(len(self.columns.inputs)),
            {p: np.ones(()) for p in priors},
        )
        logged = [*self.units.variables(states).logged, *(p.positive for p in priors.values())]
        return Physics(*frozen(known, *examples), tuple(priors), tuple(map(bool, logged)))

    def _given(self, structure: Structure) -> np.ndarray:
        """A model's vector, with NaN for all that is to be learnt."""
        layout = Layout(structure)
        given = np.full(layout.size, np.nan)
        blocks = layout.unpack(given)
        own = replace(structure, states=structure.states - structure.effects)
        self._empty_at_first(structure, blocks)
        for name, block in self._fixed_blocks(own).items():
            block = np.broadcast_to(block, Layout(own).shapes[name])
            # Along any axis that runs over the states, the effects follow the user's own.
            for axis, extra in enumerate(np.subtract(blocks[name].shape, block.shape)):
                block = (
                    np.insert(block, [min(own.states, block.shape[axis])] * extra, 0.0, axis)
                    if extra
                    else block
                )
            blocks[name][...] = on_grid(block)
        self._restrict_gp(structure, blocks)
        blocks["log_sensor"][np.flatnonzero(among(structure.noise, "poisson"))] = np.log(STILL)
        if structure.parameters or structure.physics:
            blocks["parameters"][self._priors[1] == 0] = blocks["log_parameter_scale"][...] = 0.0
        if structure.physics:
            blocks["linear"][...] = blocks["log_linear_scale"][...] = 0.0
        effects = slice(own.states, structure.states)
        blocks["log_initial"][effects] = np.nan
        for name, value in AT_REST.items():
            blocks[name][effects] = value
        blocks["linear"][:, effects], blocks["log_lengthscale"][effects] = 0.0, IGNORED
        return given

    def _empty_at_first(self, structure: Structure, blocks: dict[str, np.ndarray]) -> None:
        """A hidden state that takes doses holds nothing before the first."""
        scale, matrix = self.units.states(structure.states), self.units.matrix(structure.states)
        for _, state in self.units.impulses if self.options.impulses else ():
            if matrix is not None and not matrix[:, state].any():
                blocks["initial_mean"][state] = np.log(STILL) * scale.logged[state]
                blocks["log_initial"][state] = np.log(STILL) / 2

    def _restrict_gp(self, structure: Structure, blocks: dict[str, np.ndarray]) -> None:
        options, names = self.options, state_names(self.options, self.columns, structure.states)
        acts_on = options.acts_on if structure.inducing else ()
        if acts_on is not None:
            idle = ~np.isin(names, acts_on)
            blocks["log_amplitude"][idle], blocks["weights"][idle] = np.log(SWITCHED_OFF), 0.0
        if options.depends_on is not None:
            ignored = ~np.isin([*names, *self.columns.inputs], options.depends_on)
            blocks["log_lengthscale"][ignored] = IGNORED

    def _fixed_blocks(self, structure: Structure) -> dict[str, np.ndarray]:
        options, rate = self.options, self.units.tick_rate
        states, variables = (
            self.units.states(structure.states),
            self.units.variables(structure.states),
        )
        given = {}

        def log_scale(name: str, variance: np.ndarray, size: np.ndarray, what: str) -> np.ndarray:
            return np.log(np.sqrt(spread_over(name, variance, len(size), what)) / size)

        for block, name, size, what in (
            ("log_sensor", "observation_noise", self.units.outputs.unit, "output"),
            ("log_process", "process_noise", states.unit * np.sqrt(rate), "state"),
            ("log_amplitude", "kernel_variance", states.unit * rate, "state"),
        ):
            if getattr(options, name) is not None:
                given[block] = log_scale(name, getattr(options, name), size, what)
        if options.process_noise is not None:
            given["process_mixing"] = np.zeros(())
        if options.lengthscales is not None:
            squared, what = options.lengthscales**2, "state and input"
            given["log_lengthscale"] = log_scale("lengthscales", squared, variables.unit, what)
        if options.inducing_points is not None:
            given["inducing"] = variables.scaled(
                variables.checked("inducing", options.inducing_points)
            )
        if options.initial_state is not None:
            mean, variance = options.initial_state
            mean = spread_over("initial_state", mean, structure.states, "state")
            given["initial_mean"] = states.scaled(states.checked("initial_state's mean", mean))
            given["log_initial"] = log_scale("initial_state", variance, states.slope(mean), "state")
        if options.mean != "linear":
            given["linear"] = np.zeros(structure.at_rest.shape)
            if options.mean == "zero" and not structure.continuous:
                given["linear"] -= structure.at_rest
                given["linear"][:, -1] = -states.offset / states.size
        return given

"""What the states are: their number, names, signs and scales, from the options and the data."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.data import Columns, Data
from gpssm.errors import DataError
from gpssm.model.noise import ON_LEVELS, among
from gpssm.model.run_effects import effect_names, effect_scale
from gpssm.model.scale import Scale
from gpssm.model.units import Units, acting_inputs
from gpssm.model.user_functions import on_vectors, traced_shape
from gpssm.prediction.checks import check_doses, check_readings
from gpssm.preparation.clock import tick_of
from gpssm.preparation.indirect import with_function
from gpssm.preparation.options import MOST_STATES, Options, one_of
from gpssm.preparation.readings import asked_kinds, kinds_of, output_scales

STEP_SHARE = 0.4  # of the fastest time constant, by the first guesses


def state_names(options: Options, columns: Columns, count: int) -> tuple[str, ...]:
    effects = effect_names(options.varying, options.parameters)
    own = options.states if effects and options.states else count
    given = options.observation_matrix is not None or options.sensor is not None
    named = options.state_names or (columns.outputs * (own >= len(columns.outputs) and not given))
    return (*named, *(f"state_{index + 1}" for index in range(len(named), own)), *effects)[:count]


def chosen(option: str, given: Sequence[str], names: Sequence[str]) -> np.ndarray:
    for name in given:
        one_of(f"Each name in {option}", name, names)
    return np.array([name in given for name in names], bool)


def settled(data: Data, options: Options) -> tuple[Options, Units]:
    """The options, with the number of states that known physics implies, and the units."""
    outputs, inputs = len(data.columns.outputs), len(data.columns.inputs)
    count = options.implied_states(inputs)
    if options.known is not None:
        counts = [count] if count else [*range(outputs, MOST_STATES + 1), *range(1, outputs)]
        count = _states_of("known", options, counts, inputs, outputs)
    if options.sensor is not None:
        counts = [count] if count else [*range(1, MOST_STATES + 1)]
        count = _states_of("sensor", options, counts, inputs, outputs)
    if options.known or options.sensor or options.impulses:
        options = replace(options, states=count or outputs)
    if options.varying and len(data.runs) < 2:
        raise DataError("varying needs several runs. Name their column with sequence=.")
    check_readings(data, asked_kinds(options, data.columns.outputs))
    names = state_names(options, data.columns, count or outputs)
    for option, allowed in (("acts_on", names), ("depends_on", (*names, *data.columns.inputs))):
        chosen(option, getattr(options, option) or (), allowed)
    units = Units.of(data, _matrix(options, data.columns))
    units = replace(units, tick=tick_of(data, options.continuous))
    units = replace(units, irregular=data.irregular)
    positive = _positive_states(units, data, options, names)
    if options.sensor is not None:
        units = with_function(units, data, options, positive)
    elif positive.any():
        units = _with_positive_states(units, data, options, positive)
    else:
        units = replace(units, noise=kinds_of(data, options, np.zeros(outputs, bool)))
    if options.impulses:
        units = _with_impulses(units, data, options, names)
    if options.known is not None:
        scale, fastest = _balanced(units, data, options, len(names))
        # A dose, or a run that is faster than most, would be lost on the usual first grid.
        sudden = (options.impulses or options.varying) and units.continuous and fastest
        step = STEP_SHARE * units.tick_rate / fastest if sudden else None
        units = replace(units, leading_states=scale, first_step=step)
    if options.varying:
        effects = effect_scale(options.varying, options.parameters)
        units = replace(units, leading_states=units.states(len(names)).joined(effects))
    return options, units


def _states_of(
    name: str, options: Options, counts: Sequence[int], inputs: int, outputs: int
) -> int:
    """The first count that `sensor` reads as `outputs` values, or that `known` maps to as many."""
    function, faults = on_vectors(getattr(options, name), list(options.parameters)), []
    for states in counts:
        wanted, advice = outputs, f"for each of the {outputs} output(s)"
        if name == "known":
            wanted = states
            advice = f"per state, {states} in all; give 0 for one that is all left to the GP"
        try:
            shape = traced_shape(name, function, x=states, u=inputs, p=len(options.parameters))
            if (shape or (1,)) == (wanted,):
                return states
            raise DataError(
                f"{name}(x, u, p) returns shape {shape}. It must return one value {advice}."
            )
        except DataError as fault:
            faults.append(fault)

    def vagueness(fault: DataError) -> int:
        """An error of size says less than any other, as most of these sizes are wrong."""
        cause = fault.__cause__
        telling = isinstance(cause, KeyError | jax.errors.JAXTypeError)
        return 0 if telling else 1 + (name == "sensor" and isinstance(cause, IndexError))

    raise min(faults, key=vagueness)


def _matrix(options: Options, columns: Columns) -> np.ndarray | None:
    """Where states bear the outputs' names, each output reads its namesake."""
    names, outputs = options.state_names, columns.outputs
    if options.observation_matrix is not None or names is None or options.sensor is not None:
        return options.observation_matrix
    if set(outputs) <= set(names):
        return np.eye(len(names))[[names.index(output) for output in outputs]]
    for place, output in enumerate(outputs):
        if output in names and names.index(output) != place:
            raise DataError(
                f"State {output!r} bears an output's name, but not every output has a namesake, so "
                "the first states are read in order. Reorder states, or give an observation_matrix."
            )
    return None


def _positive_states(
    units: Units, data: Data, options: Options, names: Sequence[str]
) -> np.ndarray:
    """Those that the user named, and those that a count or a log-normal reading is of."""
    on_levels = among(asked_kinds(options, data.columns.outputs), *ON_LEVELS)
    if not (options.positive or on_levels.any()):
        return np.zeros(len(names), bool)
    named = options.positive if isinstance(options.positive, tuple) else ()
    positive = chosen("positive", named, names)
    if options.sensor is not None:
        return positive if named else ~positive
    matrix = units.matrix(len(names))
    if matrix is None or matrix.shape != (len(data.columns.outputs), len(names)):
        raise DataError(
            "Positive states need a known sensor. Give at least as many states as outputs, or an "
            "observation_matrix of shape (outputs, states)."
        )
    if options.positive is True:  # without physics a hidden state has no sign to speak of
        positive = np.asarray(matrix.any(0)) | (options.known is not None)
    return positive | matrix[on_levels].any(0)


def _with_positive_states(
    units: Units, data: Data, options: Options, positive: np.ndarray
) -> Units:
    matrix = units.matrix(len(positive))
    assert matrix is not None
    logged = np.asarray(matrix[:, positive].any(1))
    if not (np.isin(matrix[logged], (0, 1)).all() and (matrix[logged].sum(1) == 1).all()):
        return with_function(units, data, options, positive)
    kinds = kinds_of(data, options, logged)
    (outputs, levels), plain = output_scales(data, logged, kinds), units.states(len(positive))
    reader, seen = matrix.argmax(0), positive & matrix.any(0)
    states = Scale(
        np.where(seen, levels.offset[reader], np.where(positive, np.log(plain.size), plain.offset)),
        np.where(seen, levels.size[reader], np.where(positive, 1.0, plain.size)),
        positive,
        np.zeros(len(positive)),
    )
    return replace(units, outputs=outputs, leading_states=states, noise=kinds)


def _with_impulses(units: Units, data: Data, options: Options, names: Sequence[str]) -> Units:
    """A hidden state that takes doses has their size."""
    inputs, states, matrix = data.columns.inputs, units.states(len(names)), units.matrix(len(names))
    chosen("impulses", list(options.impulses), inputs)
    chosen("impulses", list(options.impulses.values()), names)
    pairs = tuple((inputs.index(u), names.index(x)) for u, x in options.impulses.items())
    offset, size, amounts = states.offset.copy(), states.size.copy(), acting_inputs(data).max(0)
    for column, state in pairs:
        if states.logged[state] and options.known is None:
            raise DataError(f"An impulse into the positive state {names[state]!r} needs known=.")
        if amounts[column] > 0 and (matrix is None or not matrix[:, state].any()):
            logged, amount = states.logged[state], amounts[column]
            offset[state], size[state] = (np.log(amount), 1.0) if logged else (0.0, amount)
    units = replace(units, impulses=pairs, leading_states=states._replace(offset=offset, size=size))
    check_doses(data, units.dosing)
    return replace(units, inputs=units.inputs._replace(offset=units.inputs.offset * ~units.dosing))


def _balanced(units: Units, data: Data, options: Options, count: int) -> tuple[Scale, float]:
    """Each hidden state gets the size at which, by the first guesses, it moves what is seen.

    Beside the scale is the fastest rate of the physics at its centre.
    """
    assert options.known is not None
    scale, matrix = units.states(count), units.matrix(count)
    offset, size = scale.offset.copy(), scale.size.copy()
    sized = np.ones(count, bool) if matrix is None else np.asarray(matrix.any(0))
    sized[[state for _, state in units.impulses]] = True
    if options.initial_state is not None:
        start = np.broadcast_to(options.initial_state[0], count)
        offset = np.where(~sized & ~scale.logged, start, offset)
    steps = [np.diff(units.outputs.scaled(run.outputs), axis=0).ravel() for run in data.runs]
    change = np.sqrt(np.nanmean(np.concatenate([*steps, [0.1]]) ** 2))
    guesses = np.array([prior.mean for prior in options.parameters.values()])
    function = on_vectors(options.known, list(options.parameters))
    while True:
        scale = scale._replace(offset=offset, size=size)
        centre, inputs = scale.restored(np.zeros(count)), acting_inputs(data).mean(0)
        with jax.enable_x64(True):
            value, slope = jax.jit(
                lambda x, u=inputs: (
                    jnp.asarray(function(x, u, guesses)),
                    jax.jacfwd(lambda at: jnp.asarray(function(at, u, guesses), float).ravel())(x),
                )
            )(centre)
        if not (np.isfinite(value).all() and np.isfinite(slope).all()):
            raise DataError(
                f"known(x, u, p) or its slope is not finite at x = {centre}, u = {inputs} with the "
                "first guesses. Name states that must stay above zero in positive."
            )
        pull = (np.abs(slope) / (units.tick_rate * scale.unit[:, None]))[sized].max(0)
        if not (reached := ~sized & (pull > 0)).any():
            return scale, float(np.abs(np.linalg.eigvals(slope)).max())
        typical = change / np.where(reached, pull, 1.0)
        offset = np.where(reached & scale.logged, np.log(typical), offset)
        size = np.where(reached & ~scale.logged, typical, size)
        sized |= reached

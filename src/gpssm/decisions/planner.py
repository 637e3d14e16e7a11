"""Model-predictive control on the belief state."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import jax
import numpy as np

from gpssm.backend.compiling import resident
from gpssm.decisions.disturbance import Disturbance
from gpssm.decisions.limits import Limits
from gpssm.decisions.optimiser import Search
from gpssm.decisions.plants import check_no_impulses, substeps_of
from gpssm.decisions.projections import as_trained, with_projections_held
from gpssm.decisions.rollouts import Cost, Outlook, Schedule, scatter, schedules
from gpssm.errors import DataError, GPSSMWarning
from gpssm.gaussian.algebra import Array
from gpssm.gaussian.distributions import opposite_pairs
from gpssm.model.user_functions import frozen, traced_shape
from gpssm.prediction.observer import Observer
from gpssm.prediction.simulation import path_systems
from gpssm.prediction.streaming import part, stacked
from gpssm.preparation.options import numbers, one_of, whole_number
from gpssm.record import Record

ROUNDS, FIRST_ROUNDS = 2, 8  # of sampling, and of refining; later steps start from the last plan
WORK = 192 * 32**2  # a step of a plan costs about the square of the inducing points
WAYS_TO_EXPLORE = ("optimism", "thompson")
PATHS = 512  # over all draws, which measure the outputs' spread
FEEDBACK_ROWS = 3  # past the dead time, after which later steps will correct what has gone astray
KEPT = 0.1  # of its margin, by which a signal may pass a limit that counts as kept


class Fitted(Protocol):
    record: Record


class Planner:
    """Chooses each input so that the cost over the next `horizon` rows is least.

    Args:
        fit: a model with inputs.
        cost: `cost(y, u)`, in JAX, of an input and the noise-free outputs in the row after it,
            or with dead time in the first row that it can reach. Variables that it refers to are
            read once. For a set-point that changes, write `cost(y, u, target)`.
        horizon: how many rows to plan ahead, beyond any dead time.
        bounds: the lowest and the highest input, as numbers or one of each per input.
        seed: the same seed and readings give the same inputs.
        output_bounds: the same for the noise-free outputs. None is no limit.
        confidence: the probability with which each of those is kept, in each row.
        move_cost: the weight on each input's squared change from row to row.
        most_move: each input's largest change from row to row.
        explore: None takes the mean cost over draws of the dynamics; for a model from the search,
            the draws differ only in their noise. "optimism" takes the least, and "thompson" trusts
            one draw until the next `reset`.
        draws: of the dynamics, each with its own filter. They are drawn afresh at each `reset`.
        plans: tried in each round of the search. By default 192, or fewer for a large model.

    Attributes:
        feasible: whether the last plan keeps `output_bounds`. If not, it breaks them least.
    """

    def __init__(
        self,
        fit: Fitted,
        cost: Callable[..., Array],
        horizon: int = 20,
        bounds: Any = None,
        seed: int = 0,
        *,
        output_bounds: Any = None,
        confidence: float = 0.95,
        move_cost: Any = 0,
        most_move: Any = None,
        explore: str | None = None,
        draws: int = 4,
        plans: int | None = None,
    ) -> None:
        if not isinstance(getattr(fit, "record", None), Record):
            raise DataError(
                f"fit must come from gpssm.fit or gpssm.load, not {type(fit).__name__}."
            )
        lead, self._units = fit.record.posterior.heaviest, fit.record.units
        self._model = with_projections_held(as_trained(lead.model))
        if lead.stack and explore is None:
            # The search's posterior holds to first order only, where its mean is the mean draw.
            self._model = replace(self._model, factor=self._model.factor[:, :0])
        self._lead, self._columns = replace(lead, model=self._model), fit.record.columns
        structure, self._substeps = self._model.structure, substeps_of(self._model)
        if not structure.inputs:
            raise DataError(
                "The model has no inputs, so there is nothing to plan. Fit with inputs=."
            )
        check_no_impulses(fit.record, "The planner")
        if explore is not None:
            one_of("explore", explore, WAYS_TO_EXPLORE)
        self._function, self._target = cost, np.zeros(0)
        self._costs = {} if _takes(cost, 3) and not _takes(cost, 2) else {(0,): self._cost()}
        if plans is None:
            size = max(structure.all_inducing, structure.states)
            plans = int(np.clip(WORK / (self._substeps * size**2), 48, 192))
        self._horizon = whole_number("horizon", horizon, 1, 1000)
        self._plans = whole_number("plans", plans, 16, 10_000)
        self._limits = Limits.of(
            self._units, bounds, output_bounds, confidence, move_cost, most_move
        )
        self._count = 1 if explore == "thompson" else whole_number("draws", draws, 1, 256)
        self._optimistic = explore == "optimism"
        self._rng = np.random.default_rng(whole_number("seed", seed, 0))
        self.reset()

    def reset(self, u: Any = None) -> None:
        """Start a new episode. `u` has been held until now: by default, the bounds' middle."""
        model, rng, limits = self._model, self._rng, self._limits
        held = 0 * limits.low if u is None else limits.in_plan(u)
        self._plan, self.feasible, self._warned = np.tile(held, (self._horizon, 1)), True, False
        self._draws = model.draws(self._count, rng)
        self._observer = Observer(self._lead, self._units, self._draws, self._columns)
        states, variances = model.structure.states, np.diag(model.sensor.noise)
        self._disturbance = Disturbance(self._count, states, variances, self._substeps)
        self._systems: Any = None
        self._last: tuple[Schedule, np.ndarray] | None = None
        # The noise is the same at every step, or the inputs would chatter with it. It sums to zero
        # over the draws, or plans would count on knowing it.
        delay, shape = max(self._units.delay, default=0), (self._substeps, 2 * states)
        noise = opposite_pairs(rng, self._count, 1 + delay + self._horizon, *shape)
        self._noise = noise - noise.mean(0)
        rows, paths = 1 + delay + min(self._horizon, FEEDBACK_ROWS), PATHS // self._count
        paths *= bool(np.isfinite(limits.outputs).any())
        self._paths = resident(rng.standard_normal((self._count, paths, rows, *shape)))

    @property
    def plan(self) -> np.ndarray:
        """(horizon, inputs): the input last returned, and those now expected to follow it."""
        return np.clip(self._limits.inputs(self._plan), self._limits.low, self._limits.high)

    def act(self, y: Any, target: Any = None) -> np.ndarray:
        """Take the newest reading, and return the input that will act on the next row.

        `target` goes to the cost as an array, and stays until another is given. With feedthrough,
        the reading is taken to be made while the last input is still held.
        """
        cost, rounds = self._aimed(target), ROUNDS if self._last else FIRST_ROUNDS
        outlook, pending = self._observed(y), self._observer.pending
        plan = np.vstack([self._plan[1:], self._plan[-1:]])
        margins = self._margins(outlook, self._schedule(plan))
        given = cost, self._target, self._units, self._limits, outlook, self._noise, pending
        search = Search(*given, self._plan[0], self._corridor(margins), self._optimistic)
        with np.errstate(all="ignore"):  # plans that overflow score infinity
            plan, excess = search.sampled(plan, self._plans, rounds, self._rng)
            for _ in range(rounds * search.can_refine(plan)):
                plan, excess = search.refined(plan)
        self._plan, self._last = plan, (part(self._schedule(plan), 0), outlook.belief.mean)
        self._observer.steer(self.plan[0])
        self._judge(excess, margins)
        return self.plan[0]

    def _cost(self) -> Cost:
        """For targets like the present one, which is empty if the cost takes none."""
        structure, function, target = self._model.structure, self._function, self._target
        sizes = {"y": structure.outputs, "u": structure.inputs}

        def whole(y: Array, u: Array, *own: Array) -> Array:
            return function(y, u, own[0].reshape(target.shape)) if target.size else function(y, u)

        aimed = {"target": target.size} if target.size else {}
        if traced_shape("cost", whole, **sizes, **aimed) not in ((), (1,)):
            raise DataError("cost(y, u) must return one number. Sum over outputs and inputs.")
        examples = *map(np.ones, sizes.values()), target
        fixed, fingerprint = frozen(whole, *examples)
        try:
            with jax.enable_x64(True):
                jax.eval_shape(
                    jax.jacfwd(jax.jacfwd(lambda *own: fixed(*own), (0, 1)), (0, 1)), *examples
                )
        except TypeError, ValueError, NotImplementedError:  # such as a callback to Python
            return Cost(fixed, fingerprint, smooth=False)
        return Cost(fixed, fingerprint, smooth=True)

    def _aimed(self, target: Any) -> Cost:
        if target is not None:
            if not _takes(self._function, 3):
                raise DataError("The cost takes no target. Write it as cost(y, u, target).")
            self._target = np.atleast_1d(numbers("target", target))
        if self._target.shape not in self._costs:
            if not self._target.size:
                raise DataError("The cost takes a target. Give one: act(y, target=...).")
            self._costs[self._target.shape] = self._cost()
        return self._costs[self._target.shape]

    def _observed(self, y: Any) -> Outlook:
        self._observer.update(y, self.plan[0])
        beliefs, disturbance = self._observer.beliefs, self._disturbance
        if self._systems is None:
            systems = path_systems(self._model, self._draws, beliefs.mean.max(0), self._rng)
            self._systems = resident(stacked(systems, self._count))
        if self._last:
            reading = self._units.outputs.scaled(np.array(y, float).ravel())
            disturbance.update(self._systems, *self._last, beliefs.mean, reading)
        return Outlook(self._systems, beliefs, disturbance.push, disturbance.shift)

    def _schedule(self, plan: np.ndarray) -> Schedule:
        return part(
            schedules(self._limits.inputs(plan[None]), self._observer.pending, self._units), 0
        )

    def _margins(self, outlook: Outlook, plan: Schedule) -> np.ndarray:
        """(rows, outputs): how far the mean signal must keep from its limits."""
        if not self._paths.size:
            return np.zeros((len(plan.counts), self._model.structure.outputs))
        paths = scatter(None, part(plan, slice(self._paths.shape[2] - 1)), outlook, self._paths)
        spread = np.sqrt(self._disturbance.widened(paths.var((0, 1))))
        return self._limits.reach * spread.take(range(len(plan.counts)), 0, mode="clip")

    def _corridor(self, margins: np.ndarray) -> np.ndarray:
        corridor = self._limits.outputs[:, None] + [margins, -margins]
        closed = corridor[0] > corridor[1]  # where the middle is the safest place
        corridor[:, closed] = corridor[:, closed].mean(0)
        unreached = min(self._units.delay, default=0)
        corridor[0, :unreached], corridor[1, :unreached] = -np.inf, np.inf
        return corridor

    def _judge(self, excess: np.ndarray, margins: np.ndarray) -> None:
        low, high = self._limits.outputs
        broken = (excess > KEPT * margins + 1e-3).any(0) | (2 * margins > high - low).any(0)
        self.feasible = not broken.any()
        if not self.feasible and not self._warned:
            self._warned = True
            warnings.warn(
                f"No plan keeps {self._columns.outputs[broken.argmax()]!r} within output_bounds at "
                "that confidence, so the planner takes the least violation. This is said once an "
                "episode, and planner.feasible tells after each step.",
                GPSSMWarning,
                stacklevel=3,
            )


def _takes(function: Any, count: int) -> bool:
    """Whether it can be called with this many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # it has no signature to read
        pass
    return True

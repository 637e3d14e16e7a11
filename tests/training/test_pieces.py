"""The parts that training is built from, each against an independent calculation."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, rosen, rosen_der
from scipy.signal import lfilter

from gpssm.inference.packing import length, pack, pack_blocks, steps_of
from gpssm.model.layout import Layout
from gpssm.model.member import Stop
from gpssm.model.model import Model
from gpssm.model.structure import Structure
from gpssm.prediction.transition import scaled_posterior
from gpssm.selection.holdout import Holdout
from gpssm.selection.starts import subspace_start
from gpssm.selection.subspace import filled
from gpssm.training.data_term import DataTerm
from gpssm.training.descent import Point, quasi_newton
from gpssm.training.inducing import covering
from gpssm.training.objective import Objective
from gpssm.training.stability import Modes
from gpssm.training.trainer import init, step
from tests.small_models import (
    data_term,
    ravel,
    with_blocks,
)


def random_run(rng, rows):
    return steps_of(rng.standard_normal((rows, 1)), rng.standard_normal((rows, 1)))


def random_model(rng, states=1):
    structure = Structure(states, 1, 1, 6)
    blocks = {n: rng.standard_normal(Layout(structure).shapes[n]) for n in ("weights", "inducing")}
    linear = -0.4 * structure.at_rest
    return with_blocks(
        Model.blank(structure), **blocks, linear=linear, sensor=np.eye(1, states + 1)
    )


def test_quasi_newton_solves_rosenbrock():
    def loss(x):
        return rosen(x), rosen_der(x)

    start = np.array([-1.2, 1.0])
    point = Point(start, *loss(start))
    for _ in range(30):
        point, _ = quasi_newton(loss, point, lambda gradient: gradient / 100, 20, 1e-16)
    np.testing.assert_allclose(point.numbers, 1.0, atol=1e-3)


def test_with_known_states_the_posterior_is_that_of_bayesian_linear_regression():
    rng = np.random.default_rng(0)
    u = rng.standard_normal(60)
    x = lfilter([0, 1.0], [1, -0.4], u + 0.5 * rng.standard_normal(60))
    structure = Structure(1, 1, 1, 0)
    model = with_blocks(
        Model.blank(structure),
        sensor=[1.0, 0.0],
        log_sensor=-9.0,
        log_process=np.log(0.5),
        log_amplitude=-20.0,
    )
    term = data_term("adf", model, pack([steps_of(x[:, None], u[:, None])]))
    objective = Objective(term, term.layout.mask("linear"), draws=0, tolerance=1e-6)
    first = state = init(objective)
    while state.stop is None and state.rounds < 10:
        state, info = step(state, objective)
    assert state.stop is Stop.CONVERGED and info.value == state.curve[-1]
    assert step(first, objective)[1].value == state.curve[0]  # a step changes nothing in place
    numbers, spread = state.best
    features = np.column_stack([x[:-1], u[:-1], np.ones(59)])
    cov = np.linalg.inv(features.T @ features / 0.25 + np.eye(3))
    np.testing.assert_allclose(numbers[:3], cov @ features.T @ np.diff(x) / 0.25, atol=1e-4)
    np.testing.assert_allclose(spread @ spread.T, cov, atol=1e-6)


def test_draws_that_overflow_are_narrowed_until_they_do_not():
    class Overflowing(DataTerm):
        def __call__(self, numbers, offsets, rng=None):
            value, gradient = super().__call__(numbers, offsets, rng)
            return value if np.abs(offsets).max() < 0.05 else np.nan, gradient

    rng = np.random.default_rng(1)
    term = data_term("first-order", random_model(rng), pack([random_run(rng, 30)]))
    widths = []
    for kind in (DataTerm, Overflowing):
        own = kind(term.name, term.model, term.batch, term.block)
        objective = Objective(own, term.layout.mask("weights", "linear"))
        state, info = step(init(objective), objective)
        assert np.isfinite(info.value)
        widths.append(np.abs(state.best.spread).max())
    assert widths[1] < 0.05 < widths[0]


def test_blocks_change_neither_the_objective_nor_its_curvature():
    rng = np.random.default_rng(1)
    model, runs = random_model(rng), [random_run(rng, rows) for rows in (20, 30, 3)]
    offsets = 0.01 * rng.standard_normal((2, len(ravel(model))))
    whole = data_term("first-order", model, pack(runs))
    parts = data_term("first-order", model, pack_blocks(runs, 32), block=32)
    for one, other in zip(whole(ravel(model), offsets), parts(ravel(model), offsets), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-8)
    np.testing.assert_allclose(
        whole.information(ravel(model))[0], parts.information(ravel(model))[0], atol=1e-8
    )


def test_the_subspace_start_finds_the_poles():
    rng = np.random.default_rng(0)
    u = rng.standard_normal((2000, 1))
    y = lfilter([0, 0.3], [1, -1.6, 0.75], u, axis=0) + 0.05 * rng.standard_normal(u.shape)
    model = subspace_start(Structure(2, 1, 1, 4), filled([steps_of(y, u)]), np.eye(1, 3), rng)
    np.testing.assert_allclose(np.poly(model.dynamics.linear[:, :2]), [1, -1.6, 0.75], atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_the_stability_penalty_has_the_gradient_that_it_reports(seed):
    rng = np.random.default_rng(seed)
    model = with_blocks(
        random_model(rng, 3), linear=0.2 * rng.standard_normal((3, 5)) + 0.1 * np.eye(3, 5)
    )

    def penalty(values):
        return Modes.of(Layout(model.structure), values).penalty(20)

    assert penalty(ravel(model))[0] > 0
    numerical = approx_fprime(ravel(model), lambda values: penalty(values)[0])
    np.testing.assert_allclose(penalty(ravel(model))[1], numerical, atol=1e-3)
    assert penalty(ravel(random_model(rng, 3)))[0] == 0


def test_more_inducing_points_keep_the_mean_function():
    rng = np.random.default_rng(0)
    model, points = random_model(rng), rng.uniform(-3, 3, (100, 2))
    before, after = (scaled_posterior(m, points) for m in (model, covering(model, points, 16)))
    np.testing.assert_allclose(after.mean, before.mean, atol=1e-3)
    assert after.cov.max() < 0.8 * before.cov.max()


@pytest.mark.parametrize("lengths", [(100,), (1, 7, 120), (20,) * 12, (9000,)])
def test_held_out_readings_are_never_trained_on(lengths):
    rng = np.random.default_rng(0)
    holdout = Holdout.of([random_run(rng, rows) for rows in lengths])
    trained = {value for run in holdout.training for value in run.reading[:, 0]}
    pairs = zip(holdout.runs, holdout.known, strict=True)
    held_out = {value for run, first in pairs for value in run.reading[first:, 0]}
    assert not trained & held_out
    assert 0.2 < len(held_out) / length(holdout.training) < 0.4

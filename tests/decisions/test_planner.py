import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

import gpssm
from gpssm import DataError, Planner
from tests.decisions.cases import DRIVE, SLOPE, linear_fit


def tracking(y, u):
    return (y[0] - 1.0) ** 2 + 0.5 * u[0] ** 2


def closed_loop(planner, rows=25):
    x, inputs = 0.0, []
    for _ in range(rows):
        inputs.append(planner.act(x).item())
        x = SLOPE * x + DRIVE * inputs[-1]
    return np.array(inputs)


def test_the_inputs_are_those_of_least_squares_control():
    lags = np.subtract.outer(np.arange(6), np.arange(6))
    response = np.tril(DRIVE * SLOPE**lags)

    class Exact:
        def act(self, x):
            miss = 1.0 - x * SLOPE ** np.arange(1, 7)
            return np.linalg.solve(response.T @ response + 0.5 * np.eye(6), response.T @ miss)[0]

    planner = Planner(linear_fit(), tracking, horizon=6, bounds=(-2, 2))
    np.testing.assert_allclose(closed_loop(planner), closed_loop(Exact()), rtol=0.15)


@pytest.mark.parametrize("explore", [None, "optimism", "thompson"])
def test_bounds_hold_and_a_seed_repeats(explore):
    first, second = (
        closed_loop(
            Planner(linear_fit(), tracking, horizon=6, bounds=(-2, 0.1), explore=explore), 8
        )
        for _ in range(2)
    )
    assert np.array_equal(first, second)
    assert 0.05 < first.min() <= first.max() <= 0.1


def test_an_input_first_shows_in_the_next_row():
    planner = Planner(linear_fit(), lambda y, u: (y[0] - 1) ** 2, horizon=1, bounds=(-4, 4))
    assert planner.act(0.0).item() == pytest.approx(1 / DRIVE, abs=0.1)
    # With no reading, only the planner's own input can have moved the state.
    assert planner.act(np.nan).item() == pytest.approx((1 - SLOPE) / DRIVE, abs=0.15)
    planner.reset()
    assert planner.act(1.0).item() == pytest.approx((1 - SLOPE) / DRIVE, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, -1)}, "is above"),
        ({"bounds": None}, "limits of the inputs"),
        ({"bounds": ([0, 0], 1)}, "one per input"),
        ({"cost": lambda y, u: np.square(y[0])}, "jax.numpy"),
        ({"cost": lambda y, u: y[1]}, "not there"),
        ({"cost": lambda y, u: jnp.append(y, u)}, "one number"),
        ({"explore": "greedy"}, "optimism"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(DataError, match=message):
        Planner(linear_fit(), **{"cost": tracking, "horizon": 6, "bounds": (-1, 1)} | options)


def test_a_cost_that_is_never_finite_is_no_silent_nan():
    planner = Planner(linear_fit(), lambda y, u: jnp.log(-1 - y[0] ** 2), horizon=6, bounds=(-1, 1))
    with pytest.raises(gpssm.FitError, match="not finite"):
        planner.act(0.0)


def test_episodes_become_runs_whose_inputs_act_on_the_next_row():
    data, returns = gpssm.collect(gymnasium.make("Pendulum-v1"), episodes=2, most_steps=12)
    assert [len(run) for run in data.runs] == [13, 13]
    (_, sine, speed), torque = data.runs[1].outputs.T, data.runs[1].inputs[:-1, 0]
    np.testing.assert_allclose(np.diff(speed), 0.05 * (15 * sine[:-1] + 3 * torque), atol=1e-5)
    assert (returns < 0).all()
    with pytest.raises(DataError, match="Box"):
        gpssm.collect(gymnasium.make("CartPole-v1"))


def test_a_planner_keeps_the_cost_that_it_was_made_with():
    planners = [
        Planner(linear_fit(), lambda y, u: (y[0] - target) ** 2, horizon=1, bounds=(-1, 1))  # noqa: B023
        for target in (1.0, -1.0)
    ]
    assert [planner.act(0.0).item() for planner in planners] == [1.0, -1.0]

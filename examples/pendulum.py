"""Swing up gymnasium's pendulum from a noisy angle alone: collect, refit, plan, and again.

pip install '.[gymnasium]'
python examples/pendulum.py
"""

import gymnasium
import jax.numpy as jnp
import numpy as np

import gpssm

ENVIRONMENT = gymnasium.make("Pendulum-v1")
TEST_SEED = 10_000


def cost(y, u):
    return jnp.arctan2(y[1], y[0]) ** 2 + 0.001 * u[0] ** 2


def episodes(fit, count, seed):
    """With the planner on this fit, or with random torques if there is none."""
    rng = np.random.default_rng(seed)

    def sensor(observation):  # the cosine and the sine, and no velocity
        return observation[:2] + 0.03 * rng.standard_normal(2)

    planner = fit and gpssm.Planner(fit, cost, horizon=20, bounds=(-2, 2), seed=seed)
    return gpssm.collect(ENVIRONMENT, planner, count, seed=seed, sensor=sensor)


def learn(seed=0, count=5):
    """Yields the data and the fit after each episode."""
    data = episodes(None, 1, 100 * seed).data
    fit = gpssm.fit(data, seed=seed)
    yield data, fit
    for episode in range(1, count):
        data += episodes(fit, 1, 100 * seed + episode).data
        fit = fit.refit(data)
        yield data, fit


if __name__ == "__main__":
    from matplotlib import pyplot

    gpssm.enable_compile_cache()
    curve = []
    for data, fit in learn():
        curve.append(episodes(fit, 5, TEST_SEED).returns.mean())
        print(f"after {len(data.runs)} episode(s): mean return {curve[-1]:.0f}")
    pyplot.plot(range(1, len(curve) + 1), curve, "o-")
    pyplot.xlabel("episodes of data")
    pyplot.ylabel("mean return over 5 starts")
    pyplot.savefig("pendulum_learning_curve.png")

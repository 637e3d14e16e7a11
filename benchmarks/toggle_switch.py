"""Two genes that repress each other, each with an inducer that weakens its repressor."""

import numpy as np

import gpssm

HIGHEST, INTERVAL, ROWS, SENSOR_SD = 4.0, 0.4, 5, 0.03


def following(x, u):
    """The levels one row later, for any stack of states and inputs."""
    for _ in range(20):
        repressor = x[..., ::-1] / (1 + 3 * u)
        x = x + INTERVAL / 20 * (3.5 / (1 + repressor**2.5) - x)
    return x


def random_points(rng, count):
    return rng.uniform(0, HIGHEST, (count, 2)), rng.uniform(0, 1, (count, 2))


def candidates(rng, count):
    """Each starts from given levels, and holds its inducers."""
    blank = np.full((ROWS - 1, 2), np.nan)
    return [
        gpssm.Data.from_arrays(np.vstack([x, blank]), np.tile(u, (ROWS, 1)))
        for x, u in zip(*random_points(rng, count), strict=True)
    ]


def carried_out(candidate, rng):
    x = [candidate.y[0]]
    for u in candidate.u[:-1]:
        x.append(following(x[-1], u))
    return gpssm.Data.from_arrays(x + SENSOR_SD * rng.standard_normal((ROWS, 2)), candidate.u)

"""A cart-pole to swing up, with the sizes of Deisenroth and Rasmussen's PILCO (ICML 2011)."""

import gymnasium
import jax.numpy as jnp
import numpy as np

CART, POLE, LENGTH, FRICTION, GRAVITY = 0.5, 0.5, 0.6, 0.1, 9.82
INTERVAL, ROWS, FORCE, SENSOR_SD = 0.1, 25, 10.0, 0.01


def rates(state, force):
    """The angle is zero when the pole hangs."""
    _, speed, angle, spin = state
    sine, cosine, push = np.sin(angle), np.cos(angle), force - FRICTION * speed
    inertia, swing = 4 * (CART + POLE) - 3 * POLE * cosine**2, POLE * LENGTH * spin**2 * sine
    along = (2 * swing + 3 * POLE * GRAVITY * sine * cosine + 4 * push) / inertia
    turn = 3 * swing * cosine + 6 * (CART + POLE) * GRAVITY * sine + 6 * push * cosine
    return np.array([speed, along, spin, -turn / (LENGTH * inertia)])


def squared_miss(y):
    """Of the pole's tip from its place above the origin, given position, cosine and sine."""
    return (y[0] + LENGTH * y[2]) ** 2 + (LENGTH * (1 + y[1])) ** 2


def cost(y, u):
    return 1 - jnp.exp(-0.5 * squared_miss(y) / 0.5**2) + 1e-4 * u[0] ** 2


class CartPole(gymnasium.Env):
    """It shows noisy positions only. Its return is 1 if it ends with half a second upright."""

    def __init__(self):
        self.action_space = gymnasium.spaces.Box(-FORCE, FORCE, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.misses = 0.1 * self.np_random.standard_normal(4), []
        return self._reading(), {}

    def step(self, action):
        for _ in range(20):
            middle = self.state + INTERVAL / 40 * rates(self.state, action[0])
            self.state = self.state + INTERVAL / 20 * rates(middle, action[0])
        reading, over = self._reading(), len(self.misses) > ROWS
        return reading, float(over and max(self.misses[-5:]) < 0.3**2), False, over, {}

    def _reading(self):
        clean = np.array([self.state[0], np.cos(self.state[2]), np.sin(self.state[2])])
        self.misses.append(squared_miss(clean))
        return clean + SENSOR_SD * self.np_random.standard_normal(3)

"""Simulated systems whose truth is known, for tests of whole fits."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

import gpssm

SENSOR_SD = 0.05
ROWS = 180


def lag(x, u):
    """A first-order lag behind a valve that saturates."""
    return 0.7 * x + 0.5 * np.tanh(2 * u)


def lag_record(seed=0, rows=ROWS, start=0.0):
    """True states, readings and inputs."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1.5, 1.5, rows), 3)[:rows]
    x = np.full(rows, start)
    for row in range(1, rows):
        x[row] = lag(x[row - 1], u[row - 1]) + 0.02 * rng.standard_normal()
    return x, x + SENSOR_SD * rng.standard_normal(rows), u


def lag_data(seed=0, rows=ROWS, start=0.0):
    return gpssm.Data.from_arrays(*lag_record(seed, rows, start)[1:])


def quick_fit(data, **options):
    """One state and one start, so that tests share a few compiled programs."""
    return gpssm.fit(data, **{"states": 1, "starts": 1, "progress": False, **options})


def rmse(first, second):
    return float(np.sqrt(np.nanmean((np.ravel(first) - np.ravel(second)) ** 2)))


def coverage(forecast, y):
    lower, upper = forecast.interval(0.95)
    return float(np.mean((lower <= y) & (y <= upper)))


def in_two_processes(script, folder):
    """The `fit` that the script makes in each of two processes, joined over loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    script = f"""
import sys, jax
jax.distributed.initialize("127.0.0.1:{port}", 2, int(sys.argv[1]))
import gpssm
from tests.systems import lag_data, quick_fit
{script}
fit.save(sys.argv[2])
"""
    paths, root = [folder / name for name in "ab"], Path(__file__).parents[1]
    processes = [
        subprocess.Popen([sys.executable, "-c", script, str(rank), path], cwd=root)
        for rank, path in enumerate(paths)
    ]
    try:
        assert [process.wait(200) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [gpssm.load(path) for path in paths]

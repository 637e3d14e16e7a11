"""Lotka-Volterra plus a GP, on 21 years of the Hudson's Bay Company's pelts.

python examples/lynx_hare.py FOLDER_OF_RECORDS
"""

import sys
from pathlib import Path

import jax.numpy as jnp

import gpssm


def lotka_volterra(x, u, p):
    hare, lynx = x
    return jnp.array(
        [
            hare * (p["birth"] - p["predation"] * lynx),
            lynx * (p["conversion"] * hare - p["death"]),
        ]
    )


data = gpssm.read(Path(sys.argv[1]) / "lynx_hare.csv", outputs=["hare", "lynx"], time="time")
train, test = data[:15], data[15:]
fit = gpssm.fit(
    train,
    continuous=True,
    positive=True,
    known=lotka_volterra,
    parameters={
        "birth": gpssm.Positive(1.0),
        "predation": gpssm.Positive(0.05),
        "death": gpssm.Positive(1.0),
        "conversion": gpssm.Positive(0.05),
    },
)
print(fit.summary())
print(fit.evaluate(test, history=train, horizons=[1]))
fit.forecast(train, test).plot().savefig("lynx_hare_forecast.png")

"""A gene circuit in 24 wells: predict whole wells at doses that the fit never saw.

python examples/gene_circuit.py FOLDER_OF_RECORDS

The plate is one device of Roeder et al., arXiv:1905.12090.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from comparison import compared

import gpssm

table = pd.read_csv(Path(sys.argv[1]) / "gene_circuit_one_device.csv")
# The doses are a dilution series, so they act through their logarithms.
table[["u1", "u2"]] = np.log1p(table[["u1", "u2"]])
names = ["od", "rfp", "yfp", "cfp"]
left_out = table["sequence"].isin(["E5", "F5"])  # the middle of the response, for each inducer
train, test = (
    gpssm.Data(rows, names, ["u1", "u2"], time="time", sequence="sequence")
    for rows in (table[~left_out], table[left_out])
)
fit = gpssm.fit(train, states=4, continuous=True, positive=True)
print(fit.summary())

history, future = test[:5], test[5:]  # the first hour, and the 18 that follow
forecast = fit.forecast(history, future)
last = np.repeat([run.outputs[-1] for run in history.runs], len(future.runs[0]), axis=0)
print("\nRMSE over the two wells left out")
print(compared((forecast.mean, *forecast.interval(0.95)), last, train.y.mean(0), future.y, names))
forecast.plot().savefig("gene_circuit_forecast.png")

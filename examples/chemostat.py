"""Algae and rotifers in a chemostat: uneven times, missing cells and counts of zero.

python examples/chemostat.py FOLDER_OF_RECORDS

The record is chemostat C1 of Blasius et al., Nature 577:226.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from comparison import compared

import gpssm

names = ["algae", "rotifers"]
data = gpssm.read(Path(sys.argv[1]) / "chemostat_c1.csv", outputs=names, time="time")
train, test = data.split(0.7)
fit = gpssm.fit(train, positive=True)
print(fit.summary())

# From every held-out day, forecast the next few readings, which are about a day apart.
origins = np.arange(len(train), len(data) - 2)
forecasts = [fit.forecast(data[row - 10 : row], data[row : row + 3]) for row in origins]
bands = np.array([[one.mean, *one.interval(0.95)] for one in forecasts])
last = pd.DataFrame(data.y).ffill().to_numpy()[origins - 1]
for ahead in range(3):
    truth = data.y[origins + ahead]
    print(f"\nRMSE, {ahead + 1} reading(s) ahead")
    print(compared(bands[:, :, ahead].swapaxes(0, 1), last, np.nanmean(train.y, 0), truth, names))

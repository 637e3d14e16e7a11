"""What the examples share: a forecast's error beside those of two naive forecasts."""

import numpy as np
import pandas as pd


def compared(forecast, last_readings, training_mean, truth, names):
    """RMSE and coverage per output. Every array is (rows, outputs), or broadcasts to that."""
    mean, lower, upper = forecast

    def rmse(predicted):
        return np.sqrt(np.nanmean((predicted - truth) ** 2, axis=0))

    inside = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
    columns = {
        "gpssm": rmse(mean),
        "persistence": rmse(last_readings),
        "training mean": rmse(training_mean),
        "95% coverage": np.nanmean(inside, axis=0),
    }
    return pd.DataFrame(columns, index=names).to_string(float_format="{:.3g}".format)

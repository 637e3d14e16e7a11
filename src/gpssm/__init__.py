"""Learn a system's dynamics from noisy time series, with honest uncertainty."""

# Imports are lazy, so that the command can answer --help without loading JAX.
lazy from importlib.metadata import version

from gpssm.errors import DataError, FitError, GPSSMWarning
lazy from gpssm.api import fit
lazy from gpssm.backend.program_cache import enable_compile_cache
lazy from gpssm.cross_validation import cross_validate
lazy from gpssm.data import Data, read
lazy from gpssm.decisions.episodes import collect
lazy from gpssm.decisions.planner import Planner
lazy from gpssm.known_dynamics import StateSpace
lazy from gpssm.model.parameters import Fixed, Normal, Positive
lazy from gpssm.prediction.forecast import Forecast
lazy from gpssm.results import Fit, load

lazy from . import kernels

__all__ = [
    "Data",
    "DataError",
    "Fit",
    "FitError",
    "Fixed",
    "Forecast",
    "GPSSMWarning",
    "Normal",
    "Planner",
    "Positive",
    "StateSpace",
    "collect",
    "cross_validate",
    "enable_compile_cache",
    "fit",
    "kernels",
    "load",
    "read",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return version("gpssm")
    raise AttributeError(f"module 'gpssm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

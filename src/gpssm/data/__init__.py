"""Tables, arrays and files, checked and turned into runs of readings and inputs."""

from gpssm.data.columns import Columns
from gpssm.data.dataset import Data
from gpssm.data.reading import read, read_like
from gpssm.data.run import Run
from gpssm.data.times import float_times

__all__ = ["Columns", "Data", "Run", "float_times", "read", "read_like"]

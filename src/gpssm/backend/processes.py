"""Independent jobs, shared among the processes that `jax.distributed` has joined."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from gpssm.backend.compiling import in_parallel


def gathered(own: Any) -> list[Any]:
    """Every process's value. All of them must call this together."""
    packed = np.frombuffer(pickle.dumps(own), np.uint8)
    padded = np.pad(packed, (0, process_allgather(len(packed)).max() - len(packed)))
    return [pickle.loads(row.tobytes()) for row in process_allgather(padded)]


def in_all_processes(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map, in order. Each process does its share on threads, and gets all of the results."""
    count = jax.process_count()
    try:
        own: Any = in_parallel(function, items[jax.process_index() :: count])
    except Exception as error:  # the others would wait for ever
        own = error
    shares = gathered(own)
    for share in shares:
        if isinstance(share, Exception):
            raise share
    return [shares[at % count][at // count] for at in range(len(items))]

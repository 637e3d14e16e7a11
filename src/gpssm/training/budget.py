"""The time that a fit may take, Ctrl-C, and the progress bar."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import jax
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

_one_fit_at_a_time = threading.RLock()  # the limit on BLAS threads is global


@dataclass
class Budget:
    deadline: float | None = None  # on the clock of `time.monotonic`
    progress: bool | None = None  # None shows a bar in terminals and notebooks only
    shared: bool = False  # whether JAX's other processes each take a share of the search
    interrupted: bool = False
    ran_out: bool = False  # whether any work was left undone for the deadline
    began: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def spent(self) -> bool:
        """To be asked before work that can be left out."""
        self.ran_out = self.deadline is not None and time.monotonic() >= self.deadline
        return self.interrupted or self.ran_out

    def bar(self, stage: str, rounds: int) -> tqdm:
        interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        show = interactive if self.progress is None else self.progress
        return tqdm(desc=stage, total=rounds, unit="round", leave=False, disable=not show)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within this, a first Ctrl-C spends the budget and a second one raises."""
        previous: Any = signal.getsignal(signal.SIGINT)
        # Processes that share a fit must all take the same steps.
        listening = callable(previous) and jax.process_count() == 1
        listening &= threading.current_thread() is threading.main_thread()

        def handler(*arguments: Any) -> None:
            try:
                previous(*arguments)
            except KeyboardInterrupt:
                if self.interrupted:
                    raise
                self.interrupted = True

        # Each core already has a model of its own, and BLAS threads would only fight over them.
        with _one_fit_at_a_time, threadpool_limits(1, "blas"):
            if listening:
                signal.signal(signal.SIGINT, handler)
            try:
                yield
            finally:
                if signal.getsignal(signal.SIGINT) is handler:  # `previous` may have set another
                    signal.signal(signal.SIGINT, previous)

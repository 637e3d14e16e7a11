"""What Ctrl-C and a closed pipe do."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def _handled(number: int, handler: Any) -> Iterator[None]:
    earlier = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, earlier)


@contextmanager
def ending_at_once() -> Iterator[None]:
    """Let the system end the process. Python would first wait for compiled code and threads."""
    with ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as a background job has it
            stack.enter_context(_handled(signal.SIGINT, signal.SIG_DFL))
        if hasattr(signal, "SIGPIPE"):
            stack.enter_context(_handled(signal.SIGPIPE, signal.SIG_DFL))
        yield


@contextmanager
def interruptible_once() -> Iterator[None]:
    """The first Ctrl-C raises, so that a fit can keep its best model. A second ends the process."""

    def interrupt(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    try:
        with _handled(signal.SIGINT, signal.SIG_IGN if ignored else interrupt):
            yield
    except KeyboardInterrupt:
        signal.raise_signal(signal.SIGINT)
        raise


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back while a file is written, so that no part of one is left behind."""
    held: list[int] = []
    try:
        with _handled(signal.SIGINT, lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(signal.SIGINT)

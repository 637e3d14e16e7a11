"""How functions are compiled and run: in float64, as single kernels, on every core."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
import numpy as np
import platformdirs
from jax.experimental.xla_metadata import set_xla_metadata

Item = TypeVar("Item")
Result = TypeVar("Result")

_fusing: ContextVar[bool] = ContextVar("fusing", default=False)
_worker = threading.local()
_one_at_a_time = threading.Lock()


def enable_compile_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs between processes. This sets JAX's own, global cache options."""
    folder = folder or os.environ.get("GPSSM_CACHE") or platformdirs.user_cache_dir("gpssm")
    jax.config.update("jax_compilation_cache_dir", os.fspath(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def fused(function: Callable[..., Result]) -> Callable[..., Result]:
    """Inside a `Program`, emit `function` as one machine-code kernel.

    XLA's CPU runtime dispatches every tiny operation of a time loop on its own, which costs
    several times the arithmetic. The tag does not survive differentiation, so it goes outside.
    """

    def call(*arguments: Any) -> Result:
        if not _fusing.get():
            return function(*arguments)
        results = jax.jit(lambda *values: function(*values))(*arguments)
        return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")

    return call


def each(function: Callable[..., Result], *stacks: Any) -> Result:
    """Map over the leading axis: a loop that stays in cache on a CPU, a batch elsewhere."""
    if not on_cpu():
        return jax.vmap(function)(*stacks)
    body = jax.checkpoint(lambda items: function(*items), prevent_cse=False)
    return jax.lax.map(body, stacks)


def scan(step: Callable[..., Any], carry: Any, items: Any, reverse: bool = False) -> Any:
    """`lax.scan` whose gradient recomputes each step, which is cheaper than storing it."""
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), carry, items, reverse=reverse)


class Program:
    """A function compiled in float64 that takes and returns NumPy arrays.

    The first argument is static: anything hashable that decides what is computed.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._executables: dict[Any, Any] = {}
        self._locks: dict[Any, threading.Lock] = {}

    @property
    def compilations(self) -> int:
        return len(self._executables)

    def __call__(self, static: Any, *arguments: Any) -> Any:
        if (abandoned := getattr(_worker, "abandoned", None)) and abandoned.is_set():
            raise CancelledError
        leaves, tree = jax.tree.flatten(arguments)
        key = (static, tree, tuple(np.shape(leaf) for leaf in leaves))
        with jax.enable_x64(True):
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._executables:
                    self._executables[key] = self._compile(static, arguments, on_cpu())
            executable, guard = self._executables[key]
            with guard:
                return jax.tree.map(np.asarray, executable(*arguments))

    def _compile(self, static: Any, arguments: tuple[Any, ...], fuse: bool) -> Any:
        token = _fusing.set(fuse)
        try:
            lowered = jax.jit(functools.partial(self._function, static)).lower(*arguments)
        finally:
            _fusing.reset(token)
        if not fuse:
            # Two programs that call LAPACK at once can deadlock XLA's thread pool.
            return lowered.compile(), _one_at_a_time
        if "custom_call" in lowered.as_text():  # LAPACK, from a user's function
            return self._compile(static, arguments, fuse=False)
        try:
            # Library fusions cannot be part of a single kernel.
            return lowered.compile({"xla_cpu_experimental_ynn_fusion_type": ""}), nullcontext()
        except jax.errors.JaxRuntimeError:
            # Nor can scatters or sorts, which a user's function may contain.
            return self._compile(static, arguments, fuse=False)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(cores, "gpssm")


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map on threads, in order. A kernel uses one core and frees the interpreter while it runs."""
    items = list(items)
    if len(items) < 2 or hasattr(_worker, "abandoned"):
        return [function(item) for item in items]
    abandoned = threading.Event()

    def work(item: Item) -> Result:
        _worker.abandoned = abandoned
        return function(item)

    try:
        return list(_pool().map(work, items))
    finally:  # after Ctrl-C or an error, the jobs that are still running stop at their next program
        abandoned.set()

"""How functions are compiled and run: in float64, as single kernels, on every core."""

import functools
import gc
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

from gpssm.backend import program_cache

KERNEL_OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": "",  # library fusions cannot be part of a single kernel
    "xla_backend_optimization_level": 1,  # compiles a fifth sooner, and runs as fast
    "xla_cpu_prefer_vector_width": 512,  # where the processor has it; exponentials gain the most
}
# On this few rows, a program that runs a few times takes longer to optimise than to run.
FEW_ROWS = 128
# A user's function may hold these. Others, such as most scatters, fail when they are compiled.
_NOT_IN_A_KERNEL = re.compile(r"custom_call|stablehlo\.(?:sort|fft)|top_k")

_fusing: ContextVar[bool] = ContextVar("fusing", default=False)
_worker = threading.local()
_one_at_a_time = threading.Lock()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def fused[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Inside a `Program`, emit `function` as one machine-code kernel.

    XLA's CPU runtime dispatches every tiny operation of a time loop on its own, which costs
    several times the arithmetic. The tag does not survive differentiation, so it goes outside.
    """

    def call(*arguments: Any) -> Result:
        if not _fusing.get():
            return function(*arguments)
        # Tracing first brings out the values that `function` closes over, which are operands too.
        trace = jax.make_jaxpr(lambda *values: function(*values), return_shape=True)
        traced, shapes = trace(*arguments)
        values = [*traced.consts, *jax.tree.leaves(arguments)]
        read = {id(one) for equation in traced.eqns for one in equation.invars}
        names = [*traced.jaxpr.constvars, *traced.jaxpr.invars]
        operands = {
            at: value
            for at, (name, value) in enumerate(zip(names, values, strict=True))
            if isinstance(value, jax.core.Tracer) and value.size and id(name) in read
        }

        def kernel(operands: dict[int, Array]) -> tuple[list[Array], Array]:
            given = [
                operands.get(at, value) if np.size(value) else np.zeros(value.shape, value.dtype)
                for at, value in enumerate(values)
            ]
            consts, rest = given[: len(traced.consts)], given[len(traced.consts) :]
            return jax.core.eval_jaxpr(traced.jaxpr, consts, *rest), _witness(operands.values())

        results, witness = set_xla_metadata(
            jax.jit(kernel)(operands), xla_cpu_small_call="true", inlineable="false"
        )
        kept = [jax.lax.optimization_barrier((result, witness))[0] for result in results]
        return jax.tree.unflatten(jax.tree.structure(shapes), kept)

    return call


def _witness(operands: Iterable[Array]) -> Array:
    """A number that reads every operand of a kernel.

    XLA aborts the process if its optimisations leave one unread, as they do any that is empty or
    that only feeds a loop's unused carry.
    """
    return sum((jnp.real(one[(0,) * one.ndim]).astype(float) for one in operands), jnp.zeros(()))


def each[Result](function: Callable[..., Result], *stacks: Any) -> Result:
    """Map over the leading axis: a loop that stays in cache on a CPU, a batch elsewhere."""
    if not on_cpu():
        return jax.vmap(function)(*stacks)
    body = jax.checkpoint(lambda items: function(*items), prevent_cse=False)
    return jax.lax.map(body, stacks)


def scan(step: Callable[..., Any], carry: Any, items: Any, reverse: bool = False) -> Any:
    """`lax.scan` whose gradient recomputes each step, which is cheaper than storing it."""
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), carry, items, reverse=reverse)


def running(step: Callable[[Any, Any], Any], carry: Any, items: Any, count: Array) -> Any:
    """The carry after each item. Those past the first `count` are skipped, and cost nothing."""

    def advance(carry: Any, row: tuple[Any, Any]) -> tuple[Any, Any]:
        carry = jax.lax.cond(row[0] < count, step, lambda carry, _: carry, carry, row[1])
        return carry, carry

    return jax.lax.scan(advance, carry, (np.arange(len(jax.tree.leaves(items)[0])), items))[1]


def resident(stacks: Any) -> Any:
    """Arrays put on the device once, for a program that takes them many times."""
    with jax.enable_x64(True):
        return jax.device_put(stacks)


class Program:
    """A function compiled in float64 that takes and returns NumPy arrays.

    The first argument is static: anything hashable that decides what is computed. A `brief`
    call goes unoptimised, so it compiles in a third of the time and runs a tenth as fast.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._executables: dict[Any, Any] = {}
        self._locks: dict[Any, threading.Lock] = {}

    @property
    def compilations(self) -> int:
        return len(self._executables)

    def __call__(self, static: Any, *arguments: Any, brief: bool = False) -> Any:
        return self._run(static, arguments, np.asarray, brief)

    def on_device(self, static: Any, *arguments: Any) -> Any:
        """For results that only go on to other programs. Each NumPy argument costs about 10 µs."""
        return self._run(static, arguments, lambda array: array.block_until_ready())

    def _run(
        self,
        static: Any,
        arguments: tuple[Any, ...],
        fetch: Callable[[Any], Any],
        brief: bool = False,
    ) -> Any:
        if (abandoned := getattr(_worker, "abandoned", None)) and abandoned.is_set():
            raise CancelledError
        leaves, tree = jax.tree.flatten(arguments)
        key = (static, brief, tree, tuple([getattr(leaf, "shape", ()) for leaf in leaves]))
        with jax.enable_x64(True):
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._executables:
                    name = program_cache.name_of(self._function, key)
                    self._executables[key] = program_cache.by_name(name) or self._compile(
                        static, arguments, name, on_cpu(), brief
                    )
            executable, is_kernel = self._executables[key]
            # Two programs that call LAPACK at once can deadlock XLA's thread pool.
            with nullcontext() if is_kernel else _one_at_a_time:
                return jax.tree.map(fetch, executable(*arguments))

    def _compile(
        self, static: Any, arguments: tuple[Any, ...], name: str | None, fuse: bool, brief: bool
    ) -> tuple[Any, bool]:
        with _tracing(fuse):
            lowered = jax.jit(functools.partial(self._function, static)).lower(*arguments)
        text = lowered.as_text()
        if not fuse:
            return program_cache.compiled(lowered, text, {}, name), False
        if not _NOT_IN_A_KERNEL.search(text):
            with suppress(jax.errors.JaxRuntimeError):
                options = KERNEL_OPTIONS | ({"xla_backend_optimization_level": 0} if brief else {})
                return program_cache.compiled(lowered, text, options, name), True
        return self._compile(static, arguments, name, fuse=False, brief=brief)


@contextmanager
def _tracing(fuse: bool) -> Iterator[None]:
    """Tracing makes many lasting objects, which the garbage collector would search in vain."""
    token = _fusing.set(fuse)
    if collecting := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        _fusing.reset(token)
        if collecting:
            gc.enable()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(cores, "gpssm")


def in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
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

"""Draws of the dynamics, run over any number of rows by programs of one fixed shape.

Compiling costs more than most forecasts, so the draws go in groups and the rows in stretches.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from gpssm.backend.compiling import Program, each, fused, in_parallel, running
from gpssm.inference.packing import joined
from gpssm.inference.system import Step, System
from gpssm.model.model import Model
from gpssm.model.sparse_gp import Remainder
from gpssm.model.stabiliser import Stabiliser, stabilised_system, stabilisers
from gpssm.model.structure import Structure

GROUP = 8
STRETCH = 256

Advance = Callable[[System, Any, Step, Any], Any]  # system, carry, step and noise, to a new carry


@Program
def _systems(_: Structure, model: Model, *held: Any) -> System:
    def systems(model: Model, *held: Any) -> System:
        return jax.vmap(partial(stabilised_system, model))(*held)

    return fused(systems)(model, *held)


def padded(stacks: Any, size: int, axis: int = 0) -> Any:
    """Arrays filled out to `size` along an axis, by repeating their last entry."""

    def fill(stack: np.ndarray) -> np.ndarray:
        return stack if stack.shape[axis] == size else stack.take(range(size), axis, mode="clip")

    return jax.tree.map(fill, stacks)


def part(stacks: Any, index: Any) -> Any:
    return jax.tree.map(lambda stack: stack[index], stacks)


def drawn_systems(
    model: Model,
    draws: np.ndarray,
    stabiliser: Stabiliser | None = None,
    remainders: Remainder | None = None,
) -> list[System]:
    """One stack for each group of draws."""
    held = draws, stabiliser or stabilisers(model, draws), remainders
    groups = (part(held, slice(first, first + GROUP)) for first in range(0, len(draws), GROUP))
    return [_systems.on_device(model.structure, model.bare, *padded(one, GROUP)) for one in groups]


def stacked(systems: list[System], count: int) -> System:
    """The first `count` draws of these groups, as one stack of NumPy arrays."""
    return part(joined(systems), slice(count))


def streaming(advance: Advance, abreast: bool = False) -> Program:
    """The program that takes a group through a stretch, and gives the carry after each step.

    A step that is too small to keep a core busy goes faster with the group's draws `abreast`.
    """

    def one(steps: Step, system: System, carry: Any, noise: Any, count: Any) -> Any:
        return running(
            lambda carry, row: advance(system, carry, *row), carry, (steps, noise), count
        )

    def every(steps: Step, *group: Any) -> Any:
        if abreast:
            return jax.vmap(partial(one, steps, count=group[-1][0]))(*group[:-1])
        return each(partial(one, steps), *group)

    def stretch(_: None, steps: Step, *group: Any) -> Any:
        return fused(every)(steps, *group)

    stretch.__module__, stretch.__name__ = advance.__module__, advance.__name__
    return Program(stretch)


def stream(
    program: Program,
    systems: list[System],
    draws: int,
    carry: Any,
    steps: Step,
    noise: Callable[[slice], Any] = lambda _: None,
) -> Iterator[tuple[int, Any]]:
    """Each stretch's first row, and its carries as (draws, rows). `noise(rows)` has that shape."""
    carries = [padded(part(carry, None), GROUP)] * len(systems)

    def run(own: Step, noises: Any, count: int, index: int) -> Any:
        group = slice(index * GROUP, (index + 1) * GROUP)
        counts = np.where(np.arange(group.start, group.stop) < draws, count, 0)
        own_noise = padded(padded(part(noises, group), GROUP), STRETCH, axis=1)
        result = program(None, own, systems[index], carries[index], own_noise, counts)
        carries[index] = part(result, np.s_[:, count - 1])
        return part(result, np.s_[: draws - group.start, :count])

    for first in range(0, len(steps.start), STRETCH):
        rows = slice(first, min(first + STRETCH, len(steps.start)))
        job = partial(run, padded(part(steps, rows), STRETCH), noise(rows), rows.stop - first)
        groups = in_parallel(job, range(len(systems)))
        yield first, joined(groups)


def at_rows(
    stretches: Iterator[tuple[int, Any]],
    rows: np.ndarray,
    reduce: Callable[[Any], Any] | None = None,
) -> Any:
    """Only these rising rows of a stream, as (draws, rows); or `reduce` of that, as (rows,).

    What is not wanted is dropped stretch by stretch, so it takes no memory.
    """
    kept: list[Any] = []
    for first, stacks in stretches:
        low, high = np.searchsorted(rows, [first, first + jax.tree.leaves(stacks)[0].shape[1]])
        if high > low or not kept:
            wanted = part(stacks, np.s_[:, rows[low:high] - first])
            kept.append(reduce(wanted) if reduce else wanted)
    return jax.tree.map(lambda *stacks: np.concatenate(stacks, axis=0 if reduce else 1), *kept)

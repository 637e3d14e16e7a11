"""Runs in scaled units, laid end to end as steps."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from gpssm.errors import DataError
from gpssm.inference.system import Step

LEAD_IN = 10  # readings
MOST_GRID_STEPS = 500_000  # between the rows, in one call; or four a row


def steps_of(outputs: np.ndarray, inputs: np.ndarray, gaps: Any = 1.0) -> Step:
    """One run. This is the one place where the input of row t is attached to row t+1.

    A blank input in the last row is held from the row before.
    """
    acting = np.concatenate([np.zeros((1, inputs.shape[1])), inputs[:-1]])
    arriving = np.where(np.isnan(inputs), acting, inputs)
    observed = ~np.isnan(outputs)
    start = np.arange(len(outputs)) == 0
    reading = np.where(observed, outputs, 0.0)
    gap = np.append(0.0, np.broadcast_to(gaps, len(start) - 1))
    return Step(start, acting, arriving, reading, observed.astype(float), gap)


def cut(run: Step, first: int, last: int | None = None) -> Step:
    """Part of a run, as a run of its own."""
    part = jax.tree.map(lambda column: column[first:last], run)
    start = np.arange(len(part.start)) == 0
    return part._replace(start=start, gap=np.where(start, 0.0, part.gap))


def excerpts(steps: Step, firsts: np.ndarray, lengths: np.ndarray) -> Step:
    """Many parts, end to end, each as a run of its own."""
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    parts = jax.tree.map(lambda column: column[np.repeat(firsts, lengths) + within], steps)
    return parts._replace(start=within == 0, gap=np.where(within == 0, 0.0, parts.gap))


def refined(steps: Step, longest: float) -> tuple[Step, np.ndarray]:
    """Each gap cut into equal steps of at most `longest`, and where the rows now are."""
    counts = np.maximum(np.ceil(steps.gap / longest), 1)
    limit = max(MOST_GRID_STEPS, 4 * len(counts))
    if (added := counts.sum() - len(counts)) > limit:
        raise DataError(
            f"The gaps between these times need {added:.3g} grid steps, and the limit is "
            f"{limit}. Check that the times are in the units of the training data, "
            "or start a new run after each long gap."
        )
    counts = counts.astype(int)
    rows = np.cumsum(counts) - 1
    if not added:
        return steps, rows
    steps = steps._replace(gap=steps.gap / counts)
    fine = jax.tree.map(lambda part: np.repeat(part, counts, axis=0), steps)
    if fine.impulse is not None:
        is_first = np.isin(np.arange(len(fine.start)), rows - counts + 1)[:, None]
        fine = fine._replace(impulse=fine.impulse * is_first)
    is_row = np.isin(np.arange(len(fine.start)), rows)[:, None]
    return fine._replace(reading=fine.reading * is_row, observed=fine.observed * is_row), rows


def elapsed(steps: Step) -> np.ndarray:
    """The ticks since each step's run began."""
    clock = np.cumsum(steps.gap)
    return clock - np.maximum.accumulate(np.where(steps.start, clock, 0.0))


def lead_in(run: Step) -> int:
    """How many rows a simulation may look at to infer its initial state."""
    read = np.flatnonzero(run.observed.any(1))
    return int(read[min(LEAD_IN - 1, len(read) // 8)]) + 1 if len(read) else 1


def readings(steps: Step) -> np.ndarray:
    """NaN where there is no number: in a blank cell, or past a limit."""
    exact = steps.observed if steps.censored is None else steps.observed * (steps.censored == 0)
    return np.where(exact > 0, steps.reading, np.nan)


def length(runs: Sequence[Step]) -> int:
    return sum(len(run.start) for run in runs)


def rounded(rows: int) -> int:
    """Up to 32, 48, 64, 96, 128 and so on, so that similar data share compiled programs.

    A smoother works on the padding too, so longer data get twice as many sizes.
    """
    rows = max(32, rows)
    unit = (1 << (rows - 1).bit_length()) // (4 if rows <= 512 else 8)
    return -(-rows // unit) * unit


def pieces(run: Step, longest: int) -> list[Step]:
    """The run cut into the fewest equal parts that are no longer than this."""
    rows = len(run.start)
    edges = np.linspace(0, rows, -(-rows // longest) + 1).round().astype(int)
    return [cut(run, first, last) for first, last in pairwise(edges)]


def pack(runs: Sequence[Step], rows: int = 0) -> Step:
    """Join runs, and pad them to a rounded length of at least `rows`."""
    spare = rounded(max(rows, length(runs))) - length(runs)
    padding = jax.tree.map(lambda column: np.zeros((spare, *column.shape[1:])), runs[0])
    return joined([*runs, padding._replace(start=np.ones(spare, bool))])


def pack_blocks(runs: Sequence[Step], rows: int) -> Step:
    """Runs of at most `rows`, in blocks of that length which share no run.

    A program compiled for one block then serves any amount of data.
    """
    groups: list[list[Step]] = [[]]
    for run in runs:
        if length([*groups[-1], run]) > rows:
            groups.append([])
        groups[-1].append(run)
    return joined([pack(group, rows) for group in groups])


def blocks(stacks: Any, rows: int) -> list[Any]:
    """Arrays with an entry per step, cut into blocks."""
    starts = range(0, len(jax.tree.leaves(stacks)[0]), rows)
    return [jax.tree.map(lambda stack, at=at: stack[at : at + rows], stacks) for at in starts]


def alike(runs: Sequence[Step]) -> list[Step]:
    """Each with zeros for whatever optional column another has."""
    shapes = {
        name: column.shape[1:]
        for run in runs
        for name in Step._field_defaults
        if (column := getattr(run, name)) is not None
    }

    def lacking(run: Step) -> dict[str, np.ndarray]:
        absent = (name for name in shapes if getattr(run, name) is None)
        return {name: np.zeros((len(run.start), *shapes[name])) for name in absent}

    return [run._replace(**lacking(run)) for run in runs]


def joined(parts: Sequence[Any]) -> Any:
    parts = alike(parts) if isinstance(parts[0], Step) else parts
    return jax.tree.map(lambda *stacks: np.concatenate(stacks), *parts)


def stack_of(parts: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *parts)

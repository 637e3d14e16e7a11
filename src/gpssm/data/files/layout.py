"""Records to a table: which of them are rows, and which cell belongs to which column."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from gpssm.data.files.header import split_header
from gpssm.data.files.records import TABLE_NEEDED, Record
from gpssm.data.names import Key, Keys, as_keys, find_column
from gpssm.data.table import Table
from gpssm.errors import DataError, GPSSMWarning

_SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class Roles:
    """The columns that the user asked for, which also tell where the table is."""

    outputs: Keys
    inputs: Keys
    time: Key | None
    sequence: Key | None

    @property
    def names(self) -> list[str]:
        roles = self.outputs, self.inputs, self.time, self.sequence
        return [key for keys in roles for key in as_keys(keys) if isinstance(key, str)]


def lay_out(
    records: Sequence[Record],
    roles: Roles,
    header_line: int | None,
    *,
    line_word: str = "line",
    spaced: bool = False,
) -> Table:
    """The table in these records. `spaced` says that white space separated the cells."""
    header, body = split_header(records, roles.names, header_line)
    body = _without_footer(body)
    names = _column_names(header, body)
    for record in body:
        # Between spaces a blank cell leaves no trace, so the cells after it would slide left.
        if record.span > len(names) or (spaced and 0 < record.span < len(names)):
            raise DataError(
                f"{line_word.capitalize()} {record.line} has {record.span} cell(s), but the table "
                f"has {len(names)} column(s). Name every column, write NaN for a missing reading, "
                f"and quote any cell that holds the separator; or see header= and separator=. "
                f"{TABLE_NEEDED}"
            )
    rows = _settle_empty_rows(body, names, roles, line_word)
    columns = [
        pd.Series([row.cells[k] if k < len(row.cells) else "" for row in rows], dtype=object)
        for k in range(len(names))
    ]
    return Table(names, columns, [row.line for row in rows], line_word)


def _without_footer(body: list[Record]) -> list[Record]:
    filled = [k for k, record in enumerate(body) if record.span]
    if len(filled) < 2:
        return body
    first, end = body[filled[0]], len(body)
    for k in reversed(filled[1:]):
        record = body[k]
        # A run may be called "mean", but then it has more rows than one.
        summary = _SUMMARY.fullmatch(record.cells[0]) and not any(
            other.cells[:1] == record.cells[:1] for other in body[:k]
        )
        set_apart = not body[k - 1].span or len(record.cells) == 1
        note = set_apart and record.span == 1 < first.span and record.words
        if not (summary or note):
            return body if end == len(body) else body[: k + 1]
        end = k
    return body[:end]


def _column_names(header: Record | None, body: Sequence[Record]) -> list[str]:
    rows = [record for record in body if record.span]
    width = max((row.span for row in rows), default=0)
    if header is None:
        return [str(k) for k in range(width)]
    names = header.cells[: max(width, header.span)]
    # R writes quoted row names in a first column that has no name.
    if (
        rows
        and all(row.starts_quoted and len(row.cells) == len(header.cells) + 1 for row in rows)
        and width > len(header.cells)
        and len({row.cells[0] for row in rows}) == len(rows)
    ):
        names = ["", *names]
    return [name or str(k) for k, name in enumerate(names)]


def _settle_empty_rows(
    body: Sequence[Record], names: Sequence[str], roles: Roles, line_word: str
) -> list[Record]:
    """Without a time column a row's place is its time, so dropping one would shift the rest."""
    filled = [k for k, record in enumerate(body) if record.span]
    if roles.time is not None or not filled:
        return [body[k] for k in filled]

    def is_sample(k: int, record: Record) -> bool:
        if filled[0] < k < filled[-1]:
            return bool(record.cells) or len(names) == 1
        # At either end, a row without its input or its run's name can only be padding.
        return bool(record.cells) and not as_keys(roles.inputs) and roles.sequence is None

    rows = [record for k, record in enumerate(body) if record.span or is_sample(k, record)]
    if roles.sequence is not None:
        # An absent column is reported later, by the caller that knows whether it is needed.
        with suppress(DataError):
            rows = _without_gaps_between_runs(rows, find_column(roles.sequence, names))
    if empty := [row.line for row in rows if not row.span]:
        warnings.warn(
            f"{len(empty)} empty {line_word}(s), first {line_word} {empty[0]}, are each read as a "
            "time step with nothing recorded. If they are only spacing, delete them or name a "
            "time column.",
            GPSSMWarning,
            stacklevel=2,
        )
    return rows


def _without_gaps_between_runs(rows: Sequence[Record], column: int) -> list[Record]:
    labels = pd.Series([row.cells[column] if column < row.span else None for row in rows])
    inside_a_run = labels.ffill() == labels.bfill()
    return [row for row, inside in zip(rows, inside_a_run, strict=True) if row.span or inside]

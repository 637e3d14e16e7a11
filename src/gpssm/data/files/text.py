"""CSV, TSV and whitespace text to records."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpssm.data.files.records import COMMENT_MARK, Record, is_value, spread_sample
from gpssm.errors import DataError

WHITESPACE = " "
_ONE_COLUMN = "\x1f"  # ASCII's unit separator, which no saved table holds

# Commas and spaces come last because they also occur inside numbers, dates and names.
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)


def text_records(
    path: Path, encoding: str, separator: str | None, decimal: str | None
) -> tuple[list[Record], str]:
    """The file's records, and the separator that was used."""
    try:
        lines = path.read_text(encoding=encoding).removeprefix("\ufeff").split("\n")
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"The file cannot be read as {encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise DataError(f"separator must be one character, such as ';', not {separator!r}.")
    separator = separator or _find_separator(lines, decimal)
    return list(_records(lines, separator)), separator


def _records(lines: Sequence[str], separator: str) -> Iterator[Record]:
    comments = [COMMENT_MARK.match(line) for line in lines]
    # Comments are kept, as one may hold the names, but a quote in one must not open a cell.
    cleaned = [
        line[mark.end() :].replace('"', "") if mark else line
        for line, mark in zip(lines, comments, strict=True)
    ]
    if separator == WHITESPACE:
        cleaned = [" ".join(line.split()) for line in cleaned]
    reader = csv.reader(
        (line.strip(" ") + "\n" for line in cleaned), delimiter=separator, skipinitialspace=True
    )
    start = 0
    try:
        for cells in reader:
            if (
                reader.line_num > start + 1
                and "".join(lines[start : reader.line_num]).count('"') % 2
            ):
                raise csv.Error("a quoted cell never ends")
            quoted = cleaned[start].startswith('"')
            yield Record(start + 1, [cell.strip() for cell in cells], bool(comments[start]), quoted)
            start = reader.line_num
    except csv.Error as error:
        raise DataError(f"Line {start + 1}: {error}. Check its quotation marks.") from None


def _find_separator(lines: Sequence[str], decimal: str | None) -> str:
    content = [line for line in lines if line.strip() and not COMMENT_MARK.match(line)]
    sample = spread_sample(content)
    # Lines such as 1,5 or 2024-03-31 14:05 are single cells if one name stands above them.
    names = [line for line in content[: len(sample)] if not is_value(line.strip())]
    single = sum(is_value(line.strip()) for line in sample) >= len(sample) / 2

    def splits(line: str, separator: str) -> bool:
        line = " ".join(line.split()) if separator == WHITESPACE else line
        # Only what lies outside quotes can separate.
        return separator in "".join(line.split('"')[::2])

    for separator in _SEPARATORS:
        if sum(splits(line, separator) for line in sample) <= len(sample) / 2:
            continue
        if single and (not splits(names[0], separator) if names else separator == decimal):
            continue
        if separator == "," and _spaced_with_decimal_commas(sample):
            continue
        return separator
    return _ONE_COLUMN


def _spaced_with_decimal_commas(sample: Sequence[str]) -> bool:
    """Whether most lines are like `0,5  1,25`, where commas would leave two numbers in a cell."""
    spaced = sum(
        all(map(is_value, line.split()))
        and re.search(r",\d+\s+[-\d]|\d\s+-?\d+,\d", line) is not None
        for line in sample
    )
    return spaced > len(sample) / 2

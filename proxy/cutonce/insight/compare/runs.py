"""Reads an evaluation: a JSON Lines or CSV file with a run per row."""

import csv
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cutonce.errors import UserError

PASSED = "passed"
MAX_RUNS = 20_000
_LARGEST = 1e100
"""Far enough from overflow for any sum."""
_MOST_ABOVE = 20
"""Lines above a CSV file's heading."""
_PUNCTUATED = re.compile(r"-?(\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(\.\d{3})+(,\d+)?|\d+,\d+)")
"""`1,200` is a number, but which one depends on the country."""
_GROUP_SPACE = re.compile(r"(?<=\d)[ \xa0\u202f'](?=\d{3}\b)")
_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[,.]\d{3}")
_VERDICTS = dict.fromkeys(("true", "1", "1.0", "yes", "pass"), True) | dict.fromkeys(
    ("false", "0", "0.0", "no", "fail"), False
)

Rows = Iterator[tuple[int, dict[str, Any]]]
"""Each with the number of its line."""


@dataclass(frozen=True)
class Runs:
    passed: list[bool]
    numbers: dict[str, list[float]]
    """By column, without its empty cells."""

    def spelled_like(self, other: "Runs") -> "Runs":
        """With the other's name for each column whose name differs from it only in case."""
        theirs = {name.lower(): name for name in other.numbers if name not in self.numbers}
        numbers = {k if k in other.numbers else theirs.pop(k.lower(), k): v for k, v in self.numbers.items()}
        return Runs(self.passed, numbers)


class _BadRow(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")


def read(path: Path) -> Runs:
    try:
        with path.open(encoding="utf-8-sig", newline="") as lines:
            runs = _collect(_csv(lines) if path.suffix.lower() in (".csv", ".tsv") else _json_lines(lines))
    except _BadRow as error:
        raise UserError(f"{path}:{error}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if not runs.passed:
        raise UserError(f"{path} holds no runs. Give it a row for each, with `{PASSED}` and any numbers.")
    return runs


def _json_lines(lines: Iterable[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise _BadRow(number, "This is not a JSON object. Put one on each line, or name a CSV file *.csv.")
            yield number, row


def _csv(lines: Iterable[str]) -> Rows:
    delimiter, lines = _delimited(iter(lines))
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
    try:
        heading = next(rows, [])
        if twice := next((name for name in heading if name and heading.count(name) > 1), None):
            raise _BadRow(reader.line_num, f"Two columns are named `{twice}`. Rename one.")
        for row in rows:
            if len(row) != len(heading):
                advice = "Fill the row out, or quote a cell that holds a comma."
                raise _BadRow(reader.line_num, f"The heading has {len(heading)} cells, this row {len(row)}. {advice}")
            yield reader.line_num, {name: cell for name, cell in zip(heading, row, strict=True) if name}
    except csv.Error as error:
        raise _BadRow(reader.line_num, f"This is not CSV: {error}. Check its quotes, or drop a long column.") from None


def _delimited(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The delimiter that makes `passed` a cell of a line, and the lines. A title above that heading is blanked."""
    top = list(itertools.islice(lines, _MOST_ABOVE + 1))
    for number, line in enumerate(top):
        for delimiter in ",;\t":
            if PASSED in (cell.strip().strip('"').lower() for cell in line.split(delimiter)):
                return delimiter, itertools.chain(["\n"] * number, top[number:], lines)
    return ",", itertools.chain(top, lines)


def _collect(rows: Rows) -> Runs:
    passed: list[bool] = []
    columns: dict[str, list[tuple[int, Any]]] = defaultdict(list)
    for line, row in rows:
        if len(passed) == MAX_RUNS:
            raise _BadRow(line, f"A file may hold {MAX_RUNS:,} runs. Compare a random sample of them.")
        if PASSED not in row and len(lowered := {name.lower(): cell for name, cell in row.items()}) == len(row):
            row = lowered
        if PASSED not in row:
            advice = "Name it so. In a CSV file, put commas, semicolons or tabs between the cells."
            raise _BadRow(line, f"This run has no `{PASSED}`. It has: {', '.join(row)[:200] or 'nothing'}. {advice}")
        verdict = row.pop(PASSED)
        if (word := str(verdict).lower()) not in _VERDICTS:
            raise _BadRow(line, f"`{PASSED}` is {json.dumps(verdict)[:50]}. Write true or false.")
        passed.append(_VERDICTS[word])
        for name, cell in row.items():
            if cell not in (None, ""):
                columns[name].append((line, cell))
    commas = any(_has_decimal_commas([str(cell) for _, cell in cells]) for cells in columns.values())
    numbers = {name: _numbers(name, cells, commas) for name, cells in columns.items()}
    return Runs(passed, {name: values for name, values in numbers.items() if values})


def _numbers(column: str, cells: list[tuple[int, Any]], file_has_commas: bool) -> list[float]:
    """Nothing for a column of text. Where half the cells are numbers, any other is a mistake."""
    texts = [_GROUP_SPACE.sub("", str(cell)) for _, cell in cells]
    if _has_decimal_commas(texts):
        parsed = [_number(text.replace(",", ".")) for text in texts]
    elif _may_group_by_points(texts, file_has_commas):
        parsed = [None if "." in text else _number(text) for text in texts]
    else:
        parsed = list(map(_number, texts))
    words = sum(value is None and not _PUNCTUATED.fullmatch(text) for value, text in zip(parsed, texts, strict=True))
    if words * 2 > len(parsed):
        return []
    for (line, cell), value in zip(cells, parsed, strict=True):
        if value is None or not abs(value) < _LARGEST:
            advice = "Write a finite number like 1200.5, with no mark between thousands, or leave it empty."
            raise _BadRow(line, f"`{column}` is {json.dumps(cell, ensure_ascii=False)[:50]}. {advice}")
    return [value for value in parsed if value is not None]


def _has_decimal_commas(texts: list[str]) -> bool:
    """One cell like `1,5` shows that a column's commas are decimal points."""
    return all(map(_DECIMAL_COMMA.fullmatch, texts)) and any("," in x and not _THOUSANDS.fullmatch(x) for x in texts)


def _may_group_by_points(texts: list[str], file_has_commas: bool) -> bool:
    """`1.200` may be 1200 beside a decimal comma, or beside a `900` that a fixed format would write as `900.000`."""
    pointed = [text for text in texts if "." in text]
    uneven = len(pointed) < len(texts) and any(text.endswith("0") for text in pointed)
    return (file_has_commas or uneven) and all(map(_THOUSANDS.fullmatch, pointed))


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None

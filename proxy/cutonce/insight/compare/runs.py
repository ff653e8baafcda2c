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
_WITH_COMMAS = re.compile(r"-?(\d{1,3}(,\d{3})+(\.\d+)?|\d+,\d+)")
"""`1,200` is a number, but which one depends on the country."""
_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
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
    """The delimiter that makes `passed` a cell of the heading, and the lines. Excel's `sep=;` line is blanked."""
    seen = []
    for line in lines:
        seen.append("\n" if re.fullmatch(r"sep=.\s*", line) else line)
        if seen[-1].strip(",; \t\r\n"):
            break
    cells = {each: [cell.strip().strip('"').lower() for cell in "".join(seen[-1:]).split(each)] for each in ",;\t"}
    return next((each for each in cells if PASSED in cells[each]), ","), itertools.chain(seen, lines)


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
    return Runs(passed, {name: values for name, cells in columns.items() if (values := _numbers(name, cells))})


def _numbers(column: str, cells: list[tuple[int, Any]]) -> list[float]:
    """Nothing for a column of text. Where half the cells are numbers, any other is a mistake."""
    texts = [str(cell) for _, cell in cells]
    # One cell like `1,5` shows that the column's commas are decimal points.
    if all(map(_DECIMAL_COMMA.fullmatch, texts)) and any("," in x and not _THOUSANDS.fullmatch(x) for x in texts):
        texts = [text.replace(",", ".") for text in texts]
    parsed = list(map(_number, texts))
    with_commas = sum(bool(_WITH_COMMAS.fullmatch(str(cell))) for _, cell in cells)
    if (parsed.count(None) - with_commas) * 2 > len(parsed):
        return []
    for (line, cell), value in zip(cells, parsed, strict=True):
        if value is None or not abs(value) < _LARGEST:
            raise _BadRow(
                line, f"`{column}` is {json.dumps(cell)[:50]}. Write a finite number like 1200.5, or leave it empty."
            )
    return [value for value in parsed if value is not None]


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None

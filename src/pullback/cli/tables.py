"""A user's table: the rows of a CSV file, as numbers and labels."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

MAX_CATEGORIES = 100

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NUMBER_LIKE = re.compile(r"\W*\d[\d\W]*([eE][+-]?\d+)?")  # "1,5", "$3", "12%" or a date
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Cells = dict[int, str]  # a column, by line


def read_table(path: Path, label: str, ignored: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """The features and the label of each row. A column of words gives a feature for each word.

    The case of letters does not count, in names or in cells.
    """
    label, ignored = label.lower(), {name.lower() for name in ignored}
    try:
        lines = path.read_text(encoding="utf-8-sig").lower().splitlines(keepends=True)
        columns, separator = _columns(lines, label)
        if unknown := ignored - columns.keys():
            raise ValueError(f"has no column {min(unknown)!r} to ignore")
        used = {name: x for name, x in columns.items() if name not in ignored or name == label}
        for name, cells in used.items():
            if line := next((line for line, cell in cells.items() if not cell), 0):
                raise ValueError(f"has no {name!r} on line {line}. Fill it in, or remove that row")
        labels = used.pop(label)
        if not (used and labels):
            raise ValueError(f"needs rows below its header, and a column beside {label!r}")
        mark = "," if separator != "," and _has_decimal_commas(used.values()) else "."
        features = [_features(name, cells, mark) for name, cells in used.items()]
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not text in UTF-8. Save it as "CSV UTF-8".') from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path} {error}.") from None
    are_numbers = all(map(_NUMBER.fullmatch, labels.values()))
    return np.column_stack(features), np.array([*labels.values()], float if are_numbers else str)


def _header(lines: list[str], label: str) -> tuple[int, str]:
    """Where the header is, and its separator: the first line with the label beside other cells."""
    for i, line in enumerate(lines):
        for separator in _SEPARATORS if label in line.replace('""', '"') else "":
            cells = [x.strip() for x in next(csv.reader([line], delimiter=separator))]
            if label in cells and sum(map(bool, cells)) > 1:
                return i, separator
    first = next((line.strip() for line in lines if line.strip()), "")
    raise ValueError(f"has no header with a column {label!r}. It begins {first[:200]!r}")


def _columns(lines: list[str], label: str) -> tuple[dict[str, Cells], str]:
    """The columns that have a name. One without is blank, or else the rows' numbers."""
    start, separator = _header(lines, label)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    rows = {}
    for row in reader:
        rows[start + reader.line_num] = [cell.strip() for cell in row]
    header, *_ = rows.values()
    if twice := next((name for name in header if name and header.count(name) > 1), None):
        raise ValueError(f"has two columns named {twice!r}")
    rows = {line: row for line, row in rows.items() if any(row) and row != header}
    for line, row in rows.items():
        if any(cell for name, cell in zip([*header, *[""] * len(row)][1:], row[1:]) if not name):
            raise ValueError(f"has a cell on line {line} that is under no column's name")
        row += [""] * (len(header) - len(row))
    named = [(i, name) for i, name in enumerate(header) if name]
    return {name: {line: row[i] for line, row in rows.items()} for i, name in named}, separator


def _has_decimal_commas(columns: Collection[Cells]) -> bool:
    """Whether some number has a comma that cannot be one between thousands."""
    cells = (cell for column in columns for cell in column.values() if "," in cell)
    return any(
        _NUMBER.fullmatch(cell.replace(",", ".")) and not _MAYBE_THOUSANDS.fullmatch(cell)
        for cell in cells
    )


def _features(name: str, cells: Cells, mark: str) -> np.ndarray:
    remedy = f"Write plain numbers there, or pass --ignore {name!r}"
    if not any(map(_NUMBER_LIKE.fullmatch, cells.values())):
        words, codes = np.unique([*cells.values()], return_inverse=True)
        if len(words) > MAX_CATEGORIES:
            raise ValueError(f"has {len(words):,} different texts in {name!r}. {remedy}")
        return np.eye(len(words))[codes]
    swap = str.maketrans(f"{mark}.", f".{mark}")
    numbers = [cell.translate(swap) for cell in cells.values()]
    for (line, cell), number in zip(cells.items(), numbers):
        if not (_NUMBER.fullmatch(number) and np.isfinite(float(number))):
            raise ValueError(f"has {cell!r} as {name!r} on line {line}. {remedy}")
    return np.array(numbers, float)

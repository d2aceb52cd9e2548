"""A user's table: the rows of a CSV file, as numbers and labels."""

import contextlib
import csv
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

MAX_CATEGORIES = 100

_SEPARATORS = ",;\t|"
_HEADER_LINES = 1000  # the header is among this many
_FEW_ROWS = 5  # so few may count up, or add up, by chance
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NUMBER_LIKE = re.compile(r"\W*\d[\d\W]*([eE][+-]?\d+)?")  # "1,5", "$3", "12%" or a date
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_MISSING = re.compile(r"NA|NaN|nan|NULL|null|<NA>|\\N|\?|[nN]/[aA]|#N/A|#[A-Z/0]+[!?]")
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.I)
_PANDAS_INDEX = "unnamed: 0"


class _Column(NamedTuple):
    name: str
    cells: Sequence[str]
    lines: Sequence[int]
    texts: Collection[str]  # the different cells, as they first appear

    def place(self, cell: str) -> str:
        return f"{cell!r} as {self.name!r} on line {self.lines[self.cells.index(cell)]}"


def read_table(
    path: Path, label: str, ignored: Collection[str], note: Callable[[str], object] = print
) -> tuple[np.ndarray, np.ndarray]:
    """The features and the label of each row. A column of words gives a feature for each word.

    The case of letters does not count in names. `note` is told of columns that are suspect.
    """
    label, ignored = label.strip().lower(), {name.strip().lower() for name in ignored}
    try:
        with path.open(encoding="utf-8-sig") as file:
            columns, separator = _columns(file.readlines(), label)
        if unknown := ignored - columns.keys():
            raise ValueError(f"has no column {min(unknown)!r} to ignore")
        target = columns.pop(label)
        used = [x for name, x in columns.items() if name not in ignored and name != _PANDAS_INDEX]
        if not (used and target.cells):
            raise ValueError(f"needs rows below its header, and a column beside {target.name!r}")
        for x in (*used, target):
            if "" in x.texts:
                line = x.lines[x.cells.index("")]
                raise ValueError(
                    f"has no {x.name!r} on line {line}. Fill it in, or remove that row"
                )
        mark = _decimal_mark([*used, target], separator)
        features, labels = [_features(x, mark) for x in used], _labels(target, mark)
        if _ends_in_totals([target, *columns.values()], features):
            raise ValueError(f"has totals on line {target.lines[-1]}. Remove that row")
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not text in UTF-8. Save it as "CSV UTF-8".') from None
    except ValueError as error:
        raise ValueError(f"{path} {error}.") from None
    for x, values in zip(used, features):
        if _names_rows(x, values):
            note(f"{x.name!r} seems to name the rows. To leave it out, pass --ignore {x.name!r}.")
    return np.column_stack(features), labels


def _header(lines: list[str], label: str) -> tuple[int, str]:
    """Where the header is, and its separator: the first row with the label beside other cells."""
    found = []
    for separator in _SEPARATORS:
        reader = csv.reader(lines[:_HEADER_LINES], delimiter=separator, skipinitialspace=True)
        start = 0
        with contextlib.suppress(csv.Error):  # a wide row is one huge cell to the wrong separator
            for row in reader:
                cells = [x.strip().lower() for x in row]
                if label in cells and sum(map(bool, cells)) > 1:
                    words = sum(1 for x in cells if x and not _NUMBER_LIKE.fullmatch(x))
                    found.append((start, -words, separator))
                start = reader.line_num
    if not found:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise ValueError(f"has no header with a column {label!r}. It begins {first[:200]!r}")
    # A title may mention the label too. A class that is named like it would come more often.
    start, _, separator = min(found, key=lambda x: x[1::-1]) if len(found) == 2 else min(found)
    return start, separator


def _columns(lines: list[str], label: str) -> tuple[dict[str, _Column], str]:
    """The columns that have a name. One without is blank, or else the rows' numbers."""
    start, separator = _header(lines, label)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = {}, start + 1
    try:
        for row in reader:
            rows[line], line = [*map(str.strip, row)], start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"has a badly quoted cell on line {line}: {error}") from None
    header = rows[start + 1]
    names = [name.lower() for name in header]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise ValueError(f"has two columns named {twice!r}")
    rows = {line: row for line, row in rows.items() if any(row) and row != header}
    unnamed = [i for i, name in enumerate(names) if i and not name]
    for line, row in rows.items():
        row += [""] * (len(names) - len(row))
        if any(row[len(names) :]) or any(row[i] for i in unnamed):
            where = f"under no column's name on line {start + 1}"
            raise ValueError(f"has a cell on line {line} that is {where}")
    numbers, cells = [*rows], [*zip(*rows.values())] or [()] * len(names)
    columns = {
        name.lower(): _Column(name, x, numbers, dict.fromkeys(x))
        for name, x in zip(header, cells)
        if name
    }
    has_fraction = any(_NUMBER_LIKE.fullmatch(name) and not name.isdigit() for name in columns)
    if has_fraction and columns[label].name in columns[label].texts:
        raise ValueError(f"has {label!r} as a value on line {start + 1}, not as a column's name")
    return columns, separator


def _decimal_mark(columns: Sequence[_Column], separator: str) -> str:
    """A comma if some number has one that cannot be between thousands, and else a point."""
    for mark in ",.":
        cells = (cell for x in columns for cell in x.texts if mark in cell)
        if any(_number(cell, mark) and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells):
            return mark
    # Where spreadsheets separate cells by semicolons, they separate thousands by points.
    for x in columns if separator == ";" else ():
        cell = next(filter(_MAYBE_THOUSANDS.fullmatch, x.texts), None)
        if cell and any(map(str.isdigit, x.texts)):
            raise ValueError(f"has {x.place(cell)}, which may be thousands. Write plain numbers")
    return "."


def _number(cell: str, mark: str) -> str | None:
    """The cell as Python writes numbers, if it is one."""
    if mark == ",":
        cell = "" if "." in cell else cell.replace(",", ".")
    return cell if _NUMBER.fullmatch(cell) and abs(float(cell)) < np.inf else None


def _numbers(column: _Column, mark: str) -> np.ndarray | None:
    values = {cell: float(x) for cell in column.texts if (x := _number(cell, mark))}
    are_all = len(values) == len(column.texts)
    return np.array([*map(values.__getitem__, column.cells)]) if are_all else None


def _words(column: _Column) -> np.ndarray:
    spellings: dict[str, str] = {}
    for cell in column.texts:
        if (first := spellings.setdefault(cell.lower(), cell)) != cell:
            raise ValueError(
                f"has {column.place(cell)}, but {first!r} above. Spell them alike if they are the "
                "same, or else rename one"
            )
    return np.array([cell.lower() for cell in column.cells])


def _labels(column: _Column, mark: str) -> np.ndarray:
    if cell := next(filter(_MISSING.fullmatch, column.texts), None):
        raise ValueError(f"has {column.place(cell)}. Give it a class, or remove that row")
    return _words(column) if (numbers := _numbers(column, mark)) is None else numbers


def _features(column: _Column, mark: str) -> np.ndarray:
    remedy = f"Write plain numbers there, or pass --ignore {column.name!r}"
    if (numbers := _numbers(column, mark)) is not None:
        return numbers
    if any(map(_NUMBER_LIKE.fullmatch, column.texts)):
        cell = next(cell for cell in column.texts if not _number(cell, mark))
        raise ValueError(f"has {column.place(cell)}. {remedy}")
    if (count := len(column.texts)) > MAX_CATEGORIES:
        raise ValueError(f"has {count:,} different texts in {column.name!r}. {remedy}")
    return np.eye(count)[np.unique(_words(column), return_inverse=True)[1]]


def _ends_in_totals(columns: Sequence[_Column], features: Sequence[np.ndarray]) -> bool:
    """Whether the last row alone says so, or has the sum of each column of numbers."""
    if any(_TOTAL.fullmatch(x.cells[-1]) and x.cells.count(x.cells[-1]) == 1 for x in columns):
        return True
    numbers = [x for x in features if x.ndim == 1]
    are_sums = all(np.isclose(x[-1], x[:-1].sum(), rtol=1e-3, atol=0) for x in numbers)
    return are_sums and any(x[-1] and np.count_nonzero(x) > _FEW_ROWS for x in numbers)


def _names_rows(column: _Column, values: np.ndarray) -> bool:
    """Whether no word comes twice, or whole numbers count up. Either may give the label away."""
    if len(column.texts) < len(values) or len(values) <= _FEW_ROWS:
        return False
    return values.ndim == 2 or bool((np.diff(values) > 0).all() and (values % 1 == 0).all())

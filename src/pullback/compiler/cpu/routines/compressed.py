"""Products with a sparse matrix in compressed rows, for one block of its rows.

This routine never gives up, so several threads may run it at once. It reports the first column
that is out of bounds instead, or -1 for row pointers that are.
"""

from collections.abc import Iterator

from pullback.compiler.cpu.routines.arrays import Operand, Work, converted, part_dtype
from pullback.compiler.cpu.routines.code import Code, Index, Int, as_index
from pullback.compiler.cpu.routines.values import Value, joined
from pullback.compiler.loop_ir import INDEX


class _Rows:
    """Walks the entries of a block of rows, and checks each index on the way."""

    def __init__(
        self, code: Code, indices: Operand, indptr: Operand, fault: Operand, width: int
    ) -> None:
        self.code, self.indices, self.indptr = code, indices, indptr
        self.fault, self.width = fault, width
        fault[()] = code.constant(0, INDEX)
        for row, place in ((0, 0), (indptr.shape[0] - 1, indices.shape[0])):
            self._require("eq", _integer(indptr, row), place, -1)

    def _require(self, relation: str, a: Index, b: Index, report: Index) -> None:
        code = self.code
        fine, failed = code.fresh(), code.fresh()
        holds = code.integer(f"icmp {relation}", str(a), str(b))
        code.lines += [f"br i1 {holds}, label %{fine}, label %{failed}", f"{failed}:"]
        self.fault[()] = code.index(report)
        code.lines += ["ret void", f"{fine}:"]

    def entries(self, row: Index) -> Iterator[tuple[Index, Int]]:
        """The place and the column of each entry. Compared unsigned, a negative index is large."""
        start, stop = _integer(self.indptr, row), _integer(self.indptr, row + 1)
        self._require("ule", stop, self.indices.shape[0], -1)
        self._require("ule", start, stop, -1)
        for place in self.code.span(start, stop):
            column = _integer(self.indices, place)
            self._require("ult", column, self.width, column)
            yield place, column


def _integer(array: Operand, i: Index) -> Int:
    return as_index(converted(array[i], INDEX))


def _read(wide: Code, x: Operand, row: Index, start: Index, count: int) -> Value:
    if wide.lanes == 1:
        return x[row, start]
    at = wide.at(x.pointers[0], x.dtype, row * x.strides[0] + start * x.strides[1])
    return wide.load(at, x.dtype, x.strides[1], count)


def _write(wide: Code, x: Operand, row: Index, start: Index, count: int, value: Value) -> None:
    if wide.lanes == 1:
        x[row, start] = value
    else:
        at = wide.at(x.pointers[0], x.dtype, row * x.strides[0] + start * x.strides[1])
        wide.store(at, value, x.strides[1], count)


def _repeated(wide: Code, value: Value) -> Value:
    return value if wide.lanes == 1 else wide.splat(value.name, value.dtype)


def _clear(code: Code, out: Operand) -> None:
    """An output lies in one piece."""
    size = out.count(0) * out.dtype.itemsize
    code.declarations.add("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)")
    code.lines.append(
        f"call void @llvm.memset.p0.i64(ptr {out.pointers[0]}, i8 0, i64 {size}, i1 false)"
    )


def sparse_block(
    code: Code,
    a: Operand,
    b: Operand,
    indices: Operand,
    indptr: Operand,
    number: Operand,
    out: Operand,
    fault: Operand,
    gives: str,
    width: int,
    rows: int,
) -> None:
    """See `sparse.products` for the three kinds of product."""
    matrix, depth, dtype = _Rows(code, indices, indptr, fault, width), b.shape[1], out.dtype
    lanes = code.cpu.lanes(dtype) if dtype.kind == "f" and gives != "entries" else 1
    wide = code.wide(min(lanes, 1 << (depth - 1).bit_length()))
    zero = joined([wide.constant(0, part_dtype(dtype))] * (2 if dtype.kind == "c" else 1))
    if gives == "columns":
        _clear(code, out)
    first = as_index(number[()]) * rows
    last = Int(code, code.smaller(str(first + rows), indptr.shape[0] - 1))
    for row in code.span(first, last):
        if gives == "entries":
            for place, column in matrix.entries(row):
                total = Work.holding(zero)
                for i in code.span(0, depth):
                    total[()] += a[row, i] * b[column, i]
                out[place] = total[()]
            continue
        for start, count in wide.vectors(depth):
            if gives == "rows":
                total = Work.holding(zero)
                for place, column in matrix.entries(row):
                    total[()] += _repeated(wide, a[place]) * _read(wide, b, column, start, count)
                _write(wide, out, row - first, start, count, total[()])
            else:
                factor = _read(wide, b, row, start, count)
                for place, column in matrix.entries(row):
                    term = _repeated(wide, a[place]) * factor
                    old = _read(wide, out, column, start, count)
                    _write(wide, out, column, start, count, old + term)

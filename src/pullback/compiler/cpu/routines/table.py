"""Which steps have a routine, and compiling it. Equal steps share one, across programs too."""

import ctypes
import math
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from pullback.compiler.cpu import runtime
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.cpu.routines import (
    compressed,
    determinants,
    exponential,
    factorizations,
    fourier,
    jacobi,
    pivoting,
    running,
    schur,
    sequences,
    solving,
    sorting,
)
from pullback.compiler.cpu.routines.arrays import Operand, part_dtype
from pullback.compiler.cpu.routines.code import Code
from pullback.compiler.loop_ir import HostCall
from pullback.core.ir import Equation, Shape

# Each takes the code, the step's inputs and then its outputs, and the primitive's parameters.
ROUTINES: dict[str, Callable[..., None]] = {
    function.__name__: function
    for function in (
        solving.solve, solving.solve_triangular, solving.inv, solving.cholesky,
        solving.cholesky_info, solving.lu_info,
        determinants.det, determinants.slogdet, determinants.cofactors,
        exponential.expm,
        factorizations.eigh, factorizations.eig, factorizations.svd, factorizations.svdvals,
        factorizations.qr, jacobi.eigenbasis,
        pivoting.lu_factor, pivoting.row_order, pivoting.solve_banded,
        schur.eigh_upper, schur.solve_sylvester, schur.sqrtm, schur.logm,
        sequences.feedback, sequences.count_quantile, sequences.gamma_drift,
        fourier.fft, fourier.rfft, fourier.irfft,
        sorting.argsort, sorting.leading, sorting.searchsorted,
        running.cumprod, running.recurrence, running.scatter_extreme,
        compressed.sparse_block,
    )
}  # fmt: skip

_NEED_AN_ORDER = ("argsort", "leading", "searchsorted", "scatter_extreme")
_ON_MATRICES = tuple(
    x.__name__
    for x in (solving, determinants, exponential, factorizations, jacobi, pivoting, schur)
)
_MOST_ELEMENTS = 1 << 27  # of a matrix: LAPACK counts its workspace in 32 bits


def has_routine(equation: Equation, cpu: Cpu) -> bool:
    """Whether a `HostCall` of this equation is native code."""
    name, arrays = equation.primitive.routine, [*equation.operands, *equation.outputs]
    if name is None or not all(x.size and cpu.computes(part_dtype(x.dtype)) for x in arrays):
        return False
    if not all(x.dtype.isnative for x in arrays):
        return False
    if name in _NEED_AN_ORDER:
        return all(x.dtype.kind != "c" for x in arrays)
    if name == "cumprod":
        return arrays[0].dtype.kind != "b"
    if name == "cofactors" and len(equation.operands) > 1:
        return arrays[0].shape[-1] <= determinants.EXPANDED
    if ROUTINES[name].__module__ in _ON_MATRICES:
        return all(math.prod(x.shape[-2:]) <= _MOST_ELEMENTS for x in arrays)
    return True


@dataclass
class Routine:
    """Machine code, which is freed with the last program that uses it."""

    address: int
    kept: object


_compiled: weakref.WeakValueDictionary[Hashable, Routine] = weakref.WeakValueDictionary()


def routine_source(step: HostCall, cpu: Cpu) -> tuple[str, dict[str, np.ndarray]]:
    """LLVM IR with the function `routine`, and the tables that it points to."""
    code, equation = Code(cpu), step.equation
    arrays = [Operand(code, (code.operand(i),), *layout) for i, layout in enumerate(_layouts(step))]
    ROUTINES[str(equation.primitive.routine)](code, *arrays, **equation.params)
    return code.module("routine"), code.tables


def compile_routine(step: HostCall, cpu: Cpu) -> Routine:
    equation = step.equation
    key = (cpu, equation.primitive.routine, *_layouts(step), *equation.params.items())
    if (routine := _compiled.get(key)) is None:
        source, tables = routine_source(step, cpu)
        runtime.runtime()  # it defines `pullback_python`
        (address, *variables), machine_code = cpu.compile([source], ["routine", *tables])
        for variable, table in zip(variables, tables.values()):
            ctypes.c_void_p.from_address(variable).value = table.ctypes.data
        routine = _compiled[key] = Routine(address, (machine_code, tables))
    return routine


def _layouts(step: HostCall) -> list[tuple[Shape, Shape, np.dtype]]:
    """The shape, strides and dtype of each array. An axis of size 1 broadcasts."""
    arrays = [*step.equation.operands, *step.equation.outputs]
    return [
        (x.shape, tuple(stride * (n > 1) for n, stride in zip(x.shape, at.strides)), x.dtype)
        for x, at in zip(arrays, [*step.inputs, *step.outputs], strict=True)
    ]

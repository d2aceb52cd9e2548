"""A small graph as one simplified formula. For a gradient, that is symbolic differentiation.

An expression is a sum of terms, and a term a coefficient times powers of atoms, so like terms
and repeated factors collect by themselves. An atom is anything else, held as its text. These
are the rules of algebra and not of floating point: `x - x` is 0 here. Nothing runs from them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.ir import Equation, Graph, Shape, Var
from pullback.printing.listing import equation_phrase, subgraphs
from pullback.printing.text import ATOM, POWER, PREFIX, PRODUCT, SUM, Phrase, literal, phrase

_MAX_EQUATIONS = 300
_MAX_WIDTH = 240


class _Atom(NamedTuple):
    phrase: Phrase
    shape: Shape


_Factors = frozenset[tuple[_Atom, float]]  # each atom with its exponent
_Sum = dict[_Factors, float]  # each term with its coefficient

_NO_FACTORS: _Factors = frozenset()


def formula(graph: Graph, input_names: Sequence[str]) -> str | None:
    """The outputs in terms of the inputs, or None if that would not be short."""
    graph = graph.pruned()
    if len(graph.equations) > _MAX_EQUATIONS or not graph.outputs:
        return None
    sums = {var: _atom(Phrase(name), var.shape) for var, name in zip(graph.inputs, input_names)}
    sums.update({var: _constant(value) for var, value in graph.constants.items()})
    for equation in graph.equations:
        if len(equation.outputs) != 1 or subgraphs(equation):
            return None
        operands = [sums[x] if type(x) is Var else _constant(x) for x in equation.inputs]
        result = _by_algebra(equation, operands)
        result = sums[equation.outputs[0]] = (
            _opaque(equation, operands) if result is None else result
        )
        if len(_phrase(result).text) > 4 * _MAX_WIDTH:
            return None
    text = ", ".join(_in_full(sums[var], var.shape).text for var in graph.outputs)
    return text if len(text) <= _MAX_WIDTH else None


def _atom(text: Phrase, shape: Shape) -> _Sum:
    return {frozenset({(_Atom(text, shape), 1)}): 1}


def _constant(value: Any) -> _Sum:
    array = np.asarray(value)
    if array.size == 0 or array.dtype.kind == "c" or not np.isfinite(array).all():
        return _atom(literal(value), array.shape)
    if (array != array.flat[0]).any():
        text = literal(array)
        return _atom(phrase("array", [text]) if text.text[0] == "[" else text, array.shape)
    return _scaled({_NO_FACTORS: 1}, float(str(array.flat[0] + 0)))


def _number(x: _Sum) -> float | None:
    return x.get(_NO_FACTORS, 0) if x.keys() <= {_NO_FACTORS} else None


def _scaled(x: _Sum, factor: float) -> _Sum:
    return {term: factor * coefficient for term, coefficient in x.items()} if factor else {}


def _added(x: _Sum, y: _Sum) -> _Sum:
    total = {term: x.get(term, 0) + y.get(term, 0) for term in (*x, *y)}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def _one_term(x: _Sum) -> tuple[_Factors, float]:
    """A sum is not multiplied out. It becomes an atom."""
    (term,) = (x if len(x) == 1 else _atom(_phrase(x), _shape(x))).items()
    return term


def _multiplied(x: _Sum, y: _Sum) -> _Sum:
    for a, b in ((x, y), (y, x)):
        if (factor := _number(a)) is not None:
            return _scaled(b, factor)
    (left, a), (right, b) = _one_term(x), _one_term(y)
    powers = dict(left)
    for atom, exponent in right:
        powers[atom] = powers.get(atom, 0) + exponent
    return {frozenset((atom, n) for atom, n in powers.items() if n): a * b}


def _raised(x: _Sum, exponent: float | None) -> _Sum | None:
    if exponent is None or not x or abs(exponent) > 64:
        return None
    if exponent in (0, 1):
        return x if exponent else _constant(1)
    factors, coefficient = _one_term(x)
    if exponent % 1 and (coefficient != 1 or [n for _, n in factors] != [1]):
        factors, coefficient = _one_term(_atom(_phrase(x), _shape(x)))  # (x**2)**0.5 is not x
    with np.errstate(over="ignore"):
        coefficient = float(np.float64(coefficient) ** exponent)
    return {frozenset((atom, n * exponent) for atom, n in factors): coefficient}


def _by_algebra(equation: Equation, operands: list[_Sum]) -> _Sum | None:
    is_float = kind_of(equation.outputs[0].dtype) in "fc"
    match equation.primitive.name, *operands:
        case ("copy" | "stop_gradient" | "positive" | "broadcast", x) | ("overwrite", _, x):
            return x
        case ("reshape" | "transpose", x) if _number(x) is not None:
            return x
        case ("full",):
            return _constant(equation.params["value"])
        case _ if not is_float:
            return None
        case "cast", x if np.can_cast(
            equation.inputs[0].dtype, equation.params["dtype"], "same_kind"
        ):
            return x
        case "add", x, y:
            return _added(x, y)
        case "subtract", x, y:
            return _added(x, _scaled(y, -1))
        case "negative", x:
            return _scaled(x, -1)
        case "multiply" | "chain", x, y:
            return _multiplied(x, y)
        case "divide", x, y if (inverse := _raised(y, -1)) is not None:
            return _multiplied(x, inverse)
        case "tanh_slope", by_formula, _:
            return by_formula
        case "sigmoid_slope", _, y:
            return _multiplied(y, _added(_constant(1), _scaled(y, -1)))
        case "square", x:
            return _raised(x, 2)
        case "power", x, y:
            return _raised(x, _number(y))
    return None


def _opaque(equation: Equation, operands: list[_Sum]) -> _Sum:
    if equation.primitive.elementwise:
        phrases, shape = map(_phrase, operands), np.broadcast_shapes(*map(_shape, operands))
    else:
        phrases = (_in_full(x, var.shape) for x, var in zip(operands, equation.inputs))
        shape = equation.outputs[0].shape
    return _atom(equation_phrase(equation, list(phrases)), shape)


def _shape(x: _Sum) -> Shape:
    return np.broadcast_shapes(*(atom.shape for term in x for atom, _ in term))


def _in_full(x: _Sum, shape: Shape) -> Phrase:
    """With the broadcasting that was left out, since a sum or a reshape would notice it."""
    if _shape(x) == shape:
        return _phrase(x)
    if _number(x) is not None:
        return phrase("full", [literal(shape), _phrase(x)])
    return phrase("broadcast_to", [_phrase(x), literal(shape)])


def _phrase(x: _Sum) -> Phrase:
    if not x:
        return Phrase("0")
    terms = sorted(x.items(), key=lambda term: term[1] < 0)
    first, *rest = [_term(factors, abs(coefficient)) for factors, coefficient in terms]
    if terms[0][1] < 0:
        first = Phrase(f"-{first.at_least(PRODUCT)}", min(max(first.precedence, PRODUCT), PREFIX))
    if not rest:
        return first
    tail = [f" {'-' if c < 0 else '+'} {p.at_least(PRODUCT)}" for (_, c), p in zip(terms[1:], rest)]
    return Phrase(first.at_least(SUM) + "".join(tail), SUM)


def _term(factors: _Factors, coefficient: float) -> Phrase:
    ordered = sorted(factors, key=lambda factor: (len(factor[0].phrase.text), factor[0].phrase))
    above = [_power(atom, n) for atom, n in ordered if n > 0]
    below = [_power(atom, -n) for atom, n in ordered if n < 0]
    inverse = _digits(1 / coefficient) if coefficient else Phrase("inf")
    if above and len(inverse.text) + 2 < len(_digits(coefficient).text):
        below.insert(0, inverse)  # x / 3, and not 0.333333333333 * x
    elif _digits(coefficient).text != "1" or not above:
        above.insert(0, _digits(coefficient))
    return phrase("divide", [_joined(above), _joined(below)]) if below else _joined(above)


def _joined(factors: list[Phrase]) -> Phrase:
    if len(factors) == 1:
        return factors[0]
    return Phrase(" * ".join(factor.at_least(PREFIX) for factor in factors), PRODUCT)


def _power(atom: _Atom, exponent: float) -> Phrase:
    if exponent == 1:
        return atom.phrase
    return Phrase(f"{atom.phrase.at_least(ATOM)}**{_digits(exponent).text}", POWER)


def _digits(number: float) -> Phrase:
    return Phrase(f"{number:.12g}")

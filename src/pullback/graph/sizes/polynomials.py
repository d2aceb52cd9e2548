"""Polynomials with integer coefficients, in unknowns that are numbered from 0."""

import math
from collections.abc import Iterable, Mapping

Monomial = tuple[int, ...]  # the unknowns that are multiplied, in descending order
Term = tuple[Monomial, int]
Polynomial = tuple[Term, ...]  # in descending order and without zeros, so equal ones compare equal


def of_terms(terms: Iterable[Term]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return tuple(sorted([term for term in sums.items() if term[1]], reverse=True))


def constant(value: int) -> Polynomial:
    return (((), value),) if value else ()


def unknown(number: int) -> Polynomial:
    return (((number,), 1),)


def value(p: Polynomial) -> int | None:
    """Its value, if it is a constant."""
    return 0 if not p else None if p[0][0] else p[0][1]


def add(p: Polynomial, q: Polynomial, times: int = 1) -> Polynomial:
    """`p + times * q`."""
    return of_terms([*p, *[(monomial, times * c) for monomial, c in q]])


def multiply(p: Polynomial, q: Polynomial) -> Polynomial:
    return of_terms([(tuple(sorted(m + n, reverse=True)), c * d) for m, c in p for n, d in q])


def divide(p: Polynomial, q: Polynomial) -> Polynomial | None:
    """`p / q` by long division, or None if that leaves a remainder."""
    (lead, divisor), quotient = q[0], []
    while p:
        monomial, coefficient = p[0]
        if coefficient % divisor or any(monomial.count(x) < lead.count(x) for x in lead):
            return None
        rest = list(monomial)
        for x in lead:
            rest.remove(x)
        quotient.append((tuple(rest), coefficient // divisor))
        p = add(p, multiply(q, (quotient[-1],)), -1)
    return of_terms(quotient)


def substitute(p: Polynomial, values: Mapping[int, Polynomial]) -> Polynomial:
    """`p` with these polynomials in place of some unknowns."""
    if not values or not any(x in values for monomial, _ in p for x in monomial):
        return p
    terms: list[Term] = []
    for monomial, coefficient in p:
        product = ((tuple([x for x in monomial if x not in values]), coefficient),)
        for x in monomial:
            product = multiply(product, values[x]) if x in values else product
        terms += product
    return of_terms(terms)


def split(p: Polynomial) -> tuple[int, Polynomial, int]:
    """`(scale, core, offset)` with `p = scale * core + offset`, for a `p` that is no constant.

    All that differ only in scale and offset have one core.
    """
    terms, offset = (p, 0) if p[-1][0] else (p[:-1], p[-1][1])
    scale = math.gcd(*[c for _, c in terms]) * (1 if terms[0][1] > 0 else -1)
    return scale, terms if scale == 1 else tuple([(m, c // scale) for m, c in terms]), offset


def solve(p: Polynomial) -> tuple[int, Polynomial] | None:
    """An unknown and what `p == 0` makes it, if one stands alone and needs no division."""
    for term in p:
        monomial, coefficient = term
        if len(monomial) == 1 and abs(coefficient) == 1:
            others = tuple([other for other in p if other is not term])
            if all(monomial[0] not in m for m, _ in others):
                return monomial[0], add((), others, -coefficient)
    return None

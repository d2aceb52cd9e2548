import numpy as np
import scipy.linalg

from support.op_table import Row, complex_normal, integers, normal, positive_definite


def regular(*shape, draw=normal):
    return draw(*shape).map(lambda a: a + 4 * np.eye(*shape[-2:]))


def hermitian(n):
    return complex_normal(n, n).map(lambda a: a @ a.conj().T + n * np.eye(n))


def row(name, *args, **options):
    return Row(f"linalg.{name}", *args, **options)


def from_scipy(name, *args, **options):
    return row(name, *args, expect=getattr(scipy.linalg, name), **options)


def without_failure(function):
    return lambda a, *args, **options: (
        function(a, *args, **options),
        np.zeros(a.shape[:-2], np.int32),
    )


def projectors(xp, vectors):
    """Each column times its own adjoint, which does not depend on its phase."""
    return vectors[..., None, :] * xp.conj(vectors)[..., None, :, :]


def eigh_invariants(xp, a, triangle):
    values, vectors = xp.linalg.eigh(a, triangle)
    return values, projectors(xp, vectors)


def eig_invariants(xp, a):
    values, vectors = xp.linalg.eig(a)
    return values + 0j, projectors(xp, vectors) + 0j


def svd_invariants(xp, a):
    u, s, vh = xp.linalg.svd(a)
    k = len(s)
    left, right = u[:, k:], vh[k:]
    pairs = u[:, None, :k] * vh[:k].T
    return s, pairs, left @ xp.conj(left).T, xp.conj(right).T @ right


def qr_invariants(xp, a):
    q, r = xp.linalg.qr(a, "complete")
    return q[:, :2], r, q[:, 2:] @ xp.conj(q[:, 2:]).T


def cho_solve(xp, a, b, lower):
    linalg = scipy.linalg if xp is np else xp.linalg
    return linalg.cho_solve(linalg.cho_factor(a, lower), b)


def with_values(*values):
    """A 4 x 3 matrix with these singular values."""

    def replace(a):
        u, _, vh = np.linalg.svd(a, full_matrices=False)
        return u * values @ vh

    return replace


ROWS = [
    row("solve", regular(3, 3), normal(3)),
    row("solve", regular(2, 1, 3, 3), normal(2, 3, 2)),
    row("solve", regular(3, 3, draw=complex_normal), complex_normal(2, 3, 2)),
    row("solve", regular(2, 3, 3), complex_normal(3)),
    from_scipy("solve_triangular", regular(3, 3), normal(3)),
    from_scipy("solve_triangular", regular(3, 3), normal(3, 2), 1, True, unit_diagonal=True),
    from_scipy("solve_triangular", regular(3, 3, draw=complex_normal), normal(3, 2), trans="C"),
    row(
        "solve_triangular",
        regular(4, 3, 3),
        normal(4, 3, 2),
        lower=True,
        expect=lambda a, b, lower: np.linalg.solve(np.tril(a), b),
    ),
    row("cho_solve", positive_definite(3, 3), normal(3), False, call=cho_solve),
    row("cho_factor", hermitian(2), normal(2, 2), True, call=cho_solve),
    row("inv", regular(2, 3, 3)),
    row("inv", regular(2, 2, draw=complex_normal)),
    row("cholesky", positive_definite(2, 3, 3)),
    row("cholesky", hermitian(3), upper=True),
    row("cholesky_ex", positive_definite(2, 3, 3), expect=without_failure(np.linalg.cholesky)),
    row("cholesky_ex", hermitian(3), upper=True, expect=without_failure(np.linalg.cholesky)),
    row("inv_ex", regular(2, 3, 3), expect=without_failure(np.linalg.inv)),
    row("inv_ex", regular(2, 2, draw=complex_normal), expect=without_failure(np.linalg.inv)),
    row("solve_ex", regular(2, 3, 3), complex_normal(3), expect=without_failure(np.linalg.solve)),
    row("solve_ex", regular(2, 1, 3, 3), normal(2, 3, 2), expect=without_failure(np.linalg.solve)),
    row("tensorinv", regular(4, 4).map(lambda a: a.reshape(2, 2, 4))),
    row("tensorsolve", regular(4, 4).map(lambda a: a.reshape(4, 2, 2)), normal(4), axes=(1,)),
    row("det", normal(2, 3, 3)),
    row("det", complex_normal(3, 3)),
    row("det", normal(1, 1)),
    row("slogdet", regular(2, 3, 3).map(np.negative)),
    row("slogdet", regular(3, 3, draw=complex_normal)),
    row("eigh", normal(2, 3, 3), "L", call=eigh_invariants),
    row("eigh", complex_normal(3, 3), "U", call=eigh_invariants),
    row("eigvalsh", normal(2, 3, 3), UPLO="U"),
    row("eig", normal(3, 3), call=eig_invariants),
    row("eig", complex_normal(2, 2, 2), call=eig_invariants),
    row("eigvals", complex_normal(3, 3)),
    row("svd", normal(2, 3, 3)),
    row("svd", normal(4, 2), full_matrices=False),
    row("svd", normal(2, 3)),
    row("svd", normal(3, 3), compute_uv=False, hermitian=True),
    row("svd", complex_normal(4, 2), call=svd_invariants),
    row("svd", complex_normal(2, 4), call=svd_invariants),
    row("svdvals", normal(2, 2, 3)),
    row("qr", normal(2, 4, 3)),
    row("qr", regular(2, 4)),
    row("qr", normal(3, 2), mode="complete"),
    row("qr", regular(2, 3, draw=complex_normal), mode="r"),
    row("qr", complex_normal(4, 2), call=qr_invariants),
    row("pinv", regular(2, 4, 2)),
    row("pinv", regular(2, 3, draw=complex_normal)),
    row("pinv", regular(3, 3), hermitian=True),
    row("pinv", normal(4, 3).map(with_values(3, 2, 0.5)), rcond=0.3),
    row("pinv", complex_normal(4, 3).map(with_values(3, 2, 0.5)).map(np.transpose), rtol=0.3),
    row("lstsq", regular(4, 2), normal(4), skip="dtype"),
    row("lstsq", regular(2, 3, draw=complex_normal), normal(2, 2), skip="dtype"),
    row("matrix_rank", normal(2, 3, 4), order=0),
    row("matrix_rank", normal(4, 3).map(with_values(3, 2, 0.5)), tol=1.0, order=0),
    row("norm", normal(2, 3, 2)),
    row("norm", complex_normal(3), 3),
    row("norm", normal(2, 3, 4), 1, (2, 0), True),
    row("norm", normal(2, 3), -np.inf, 0),
    row("vector_norm", complex_normal(2, 3, 2), axis=(0, 2), keepdims=True),
    row("vector_norm", normal(3), ord=0, order=0),
    *[row("matrix_norm", normal(2, 2, 3), ord=p) for p in ("fro", "nuc", 2, -2, -1, np.inf)],
    *[row("cond", regular(3, 3), p) for p in (None, 1, "nuc")],
    from_scipy("expm", normal(2, 3, 3)),
    from_scipy("expm", complex_normal(2, 2)),
    row("matrix_power", normal(2, 2, 2), 5),
    row("matrix_power", regular(2, 2), -2),
    row("matrix_power", integers(0, 3, 2, 2, 2), 0),
    row(
        "multi_dot",
        *(normal(3), normal(3, 4), normal(4, 2), normal(2)),
        call=lambda xp, *parts: xp.linalg.multi_dot(parts),
    ),
    row("cross", normal(2, 3), normal(3)),
    row("outer", normal(2), normal(3)),
    row("diagonal", normal(2, 3, 4), offset=1),
    row("trace", normal(2, 3, 4), offset=-1),
    row("matmul", normal(2, 3), normal(3)),
    row("matrix_transpose", normal(2, 3, 4)),
    row("tensordot", normal(2, 3), normal(3, 2), axes=1),
    row("vecdot", complex_normal(2, 3), normal(3)),
]

"""pandas, xarray and units: each program gives what it does on plain arrays, or raises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from support.operand_ways import WAYS, check_agrees, check_refused, program

pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
u, pint = pytest.importorskip("astropy.units"), pytest.importorskip("pint")
pytestmark = pytest.mark.peers

W = np.array([0.5, -1.5, 2.0])
TABLE = np.array([[1.0, 2, 0.5], [3, -1, 2], [0.3, 4, 1]])
REGISTRY = pint.UnitRegistry()


def along(name, values, labels="abc"):
    return xr.DataArray(np.array(values, float), {name: list(labels)}, name)


DATA = {
    "a": pd.Series([1.0, 2, 4], list("abc")),
    "b": pd.Series([3.0, -1, 2], list("abc")),
    "turned": pd.Series([3.0, -1, 2], list("cab")),
    "other": pd.Series([3.0, -1, 2], list("xyz")),
    "group": pd.Series([2, 0, 2], list("abc")),
    "gaps": pd.Series([3.0, np.nan, 2], list("abc")),
    "counted": pd.Series([3.0, -1, 2]),
    "shuffled": pd.Series([3.0, -1, 2], [2, 0, 1]),
    "df": pd.DataFrame(TABLE, list("abc"), list("xyz")),
    "p": along("x", [1, 2, 3]),
    "q": along("x", [2, 5, -1]),
    "q_turned": along("x", [2, 5, -1], "cab"),
    "q_gaps": along("x", [2, np.nan, -1]),
    "r": along("y", [4, 1, 2]),
    "xy": xr.DataArray(TABLE, dims=("x", "y")),
    "yx": xr.DataArray(TABLE, dims=("y", "x")),
    "m": W * u.m,
    "km": W * u.km,
    "rad": W * u.rad,
    "deg": W * u.deg,
    "percent": W * u.percent,
    "pint_m": W * REGISTRY.m,
    "pint_km": W * REGISTRY.km,
    "celsius": REGISTRY.Quantity(W, "degC"),
    "km_in_xarray": xr.DataArray(W * REGISTRY.km),
    "TABLE": TABLE,
}

AGREEING = """
w * a - b
b - w * a
np.subtract(b, np.exp(w * a))
np.fmax(w, a) * b
np.sum(w * a) + np.sum(w * turned) + np.sum(w * other)
np.sum(w * a) * turned
np.dot(w * a, turned)
np.where(w > 0, w * a, turned) * turned
np.diff(w * a) ** 2
np.concatenate([w * a, w * turned])
(w * a) @ b
w @ df - other
df @ w + a.dot(w)
w[group] * a + w[b > 0].sum()
(w * a) @ df * other
(w * df).sum(axis=1) * a
(w * df).T * a
w * df - (w * df).mean()
(w * df).sum().sum()
(w * a).std() + np.std(w * a)
np.sum(w * gaps) + (w * gaps).mean() + np.max(w * gaps)
np.cumsum(w * gaps)
(w * a)[1:] * b[1:]
(w * counted)[1] * turned
sum(v * v for v in w * shuffled)
(w * a).clip(0, 3) * b
np.clip(w * a, a_min=0, a_max=3) * b
(w * a).values * turned
w * p - q
(w * p) * r
(w * r) * xy
(w * xy) * yx
(w * xy).sum("y") * p
(w * xy).mean(dim="x") * p
(w * xy)[0] * p
(w * xy)[..., 1:].T * xy[:, 1:]
(w * xy) @ p
np.sum(w * q_gaps)
np.sum((w[0] * p).data)
np.sum(w * p).data
np.sum((p * w[0]).data)
(w * p).data * q_turned
np.sum((q - w * p) ** 2).data
w * (w * p)
w * (p * w)
w * m + rad.value * m
np.sin(w[0] * rad)
w * pint_m
""".strip().splitlines()

REFUSED = {
    "meet": """
w * a - turned
turned - w * a
w * a - w * turned
np.exp(w * a) * turned
abs(w * a) ** 2 * turned
w[::1] * (w * a) * turned
np.maximum(w * a, turned)
np.fmax(w, a) - turned
(w * a).clip(0, 3) - turned
np.cumsum(w * a) - turned
w * a - other
(w * a) @ turned
(w * turned) @ df
w @ df - a
w * df - a
(w * df).sum(axis=1) - turned
(w * a)[1:] - (w * a)[:-1]
w * p - q_turned
q_turned - w * p
r * (w * p)
np.subtract(q_turned, w * p)
""",
    "among the labels": "(w * shuffled)[0]",
    "its own axis": "(w * xy)[[0, 1], [1, 2]]",
    "has no unit": """
w * km + m
km * w
np.sin(w * deg)
w * percent + 1
w * pint_km
w * (pint_km * w)
w * celsius
w * km_in_xarray
""",
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("source", AGREEING)
def test_it_gives_what_plain_arrays_do(source, way):
    check_agrees(program(source, DATA), W, way)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("source", "message"),
    [(line, message) for message, text in REFUSED.items() for line in text.strip().splitlines()],
)
def test_it_raises_at_the_user_s_line(source, message, way):
    check_refused(program(source, DATA), W, way, message)


def test_labelled_arguments():
    def loss(w, a, b):
        return np.sum((w * a - b) ** 2)

    a, b, turned = DATA["a"], DATA["b"], DATA["turned"]
    batched = lambda f: lambda w, a, b: pb.vmap(f, (0, None, None))(w[None], a, b)[0]  # noqa: E731
    for transform in (lambda f: f, pb.jit, batched):
        slope = transform(pb.grad(loss))
        result = slope(W, a, b)
        assert type(result) is np.ndarray
        assert_allclose(result, 2 * a * (W * a - b))
        with pytest.raises(ValueError, match="meet"):
            slope(W, a, turned)


def test_a_carry_keeps_its_labels():
    with pytest.raises(ValueError, match="meet"):
        pb.scan(lambda c, _: (c + DATA["turned"], None), DATA["a"], length=2)


def test_an_update_in_place_keeps_the_labels():
    def f(w, then):
        total = w * 2
        total += DATA["a"]
        total -= then
        return np.sum(total**2)

    assert_allclose(pb.grad(f)(W, DATA["b"]), 4 * (2 * W + DATA["a"] - DATA["b"]))
    with pytest.raises(ValueError, match="meet"):
        pb.grad(f)(W, DATA["turned"])


def test_batches_with_other_labels_train_one_parameter():
    w = pb.nn.Parameter(np.zeros(3))
    for name in ("a", "turned", "other"):
        ((w * DATA[name] - DATA[name]) ** 2).mean().backward()
        w -= 0.01 * w.grad
    assert type(w) is pb.nn.Parameter
    assert (w.detach() > 0).all()


def test_pandas_keeps_a_tensor_that_has_no_history():
    prediction = pb.Tensor(W) * DATA["a"]
    assert type(DATA["b"] - prediction) is pd.Series
    assert type(DATA["df"] @ pb.Tensor(W)) is pd.Series


def test_a_mask_is_matched_by_label():
    x = pb.Tensor(W) * DATA["a"]
    assert_allclose(x[x > 0] * DATA["b"][W > 0], (W * DATA["a"] * DATA["b"])[W > 0])
    with pytest.raises(ValueError, match="meet"):
        x[pb.Tensor(W) * DATA["turned"] > 0]


def test_the_library_s_own_functions_go_by_position():
    x = pb.Tensor(W) * DATA["df"]
    assert_allclose(pb.diff(x), np.diff(W * TABLE))
    assert_allclose(pb.nn.functional.mse_loss(x, TABLE), np.mean((W * TABLE - TABLE) ** 2))


@pytest.mark.parametrize("transform", [pb.jit, pb.vmap, lambda f: pb.grad(lambda x: f(x).sum())])
def test_an_argument_with_a_unit(transform):
    f = transform(np.sin)
    assert_allclose(f(DATA["rad"]), f(W))
    with pytest.raises(TypeError, match="quantity in deg"):
        f(DATA["deg"])


def test_pandas_on_the_left_of_a_product_passes_the_gradient_to_a_leaf():
    w = pb.Tensor(W, requires_grad=True)
    (DATA["df"] @ w).sum().backward()
    assert_allclose(w.grad, TABLE.sum(0))


def test_labels_pass_into_and_out_of_a_compiled_function():
    w, a, turned = pb.Tensor(W), DATA["a"], DATA["turned"]
    with pytest.raises(ValueError, match="would match them by label"):
        pb.jit(lambda w: w * a)(w) - turned
    f = pb.jit(lambda x: (x - turned).sum())
    assert_allclose(f(w * turned).item(), (W * turned - turned).sum())
    with pytest.raises(ValueError, match="would match them by label"):
        f(w * a)


def test_a_compiled_function_refuses_to_return_a_tensor_inside_a_data_array():
    b = along("x", [1, 2, 3])
    with pytest.raises(pb.CaptureError, match="returns tensors inside a DataArray"):
        pb.jit(lambda x: b * x)(W)

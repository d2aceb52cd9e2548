"""Every op takes nodes, and what a node claims to know is true."""

import numpy as np
import pytest

from pullback import graph, integrate, nn, sparse
from pullback.graph.inference import fits
from support.op_table import all_rows

# These write in place, need a size in Python, take their operands as an index, or are transforms.
REFUSED = {
    "add.at", "c_", "checkpoint", "copyto", "data", "fill_diagonal", "linalg.svd",
    "maximum.at", "minimum.at", "multiply.at", "put", "put_along_axis", "putmask", "r_", "real",
    "setitem", "torch_function",
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("family", all_rows())
@pytest.mark.parametrize("unknown_axes", [0, 1])
def test_inferred_shapes_and_dtypes(family, unknown_axes):
    for row in all_rows()[family]:
        operands = row.operands()
        if not row.captures or row.name in REFUSED:
            continue
        placeholders = [
            graph.placeholder(
                x.dtype, [None if i < unknown_axes else n for i, n in enumerate(x.shape)]
            )
            for x in operands
        ]
        try:
            nodes = row.ours(*placeholders)
        except TypeError as error:
            # It was given `out=`, its body closes over a node, or it makes an object of its own.
            makes_object = row.name.startswith(("integrate.", "interpolate.", "sparse."))
            causes = ["works by writing", "inside a transform", *["Solvers, "] * makes_object]
            assert any(cause in str(error) for cause in causes), row.name
            continue
        for node, value in zip(nodes, row.ours(*operands)):
            value = np.asarray(value)
            if isinstance(node, graph.Node):
                assert fits(node.shape, value.shape), row.name
                assert node.dtype is None or node.dtype == value.dtype, row.name
                assert unknown_axes or node.shape == value.shape, row.name


@pytest.mark.slow
def test_solvers_take_nodes_inside_a_module():
    class Decay(nn.Module):
        def forward(self, rate):
            start = sparse.linalg.spsolve(sparse.diags_array(rate), np.ones(2))
            return integrate.solve_ivp(lambda t, y: -rate * y, (0, 1), start, t_eval=[1]).y[:, 0]

    rate = graph.placeholder(float, (2,))
    (slope,) = graph.Executor(graph.gradients(Decay()(rate), rate)).run({rate: [1, 2]})
    np.testing.assert_allclose(slope, [-2 * np.exp(-1), -0.75 * np.exp(-2)], rtol=1e-2)

"""Exporting a function, and running the model in onnxruntime beside it."""

import tempfile
from pathlib import Path

import numpy as np

import pullback as pb
from pullback.core import tree


def numbers(x):
    return x.detach().numpy() if isinstance(x, pb.Tensor) else np.asarray(x)


def open_session(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


class Exported:
    """A function's model, which has passed ONNX's checker. Calling it runs onnxruntime."""

    def __init__(self, f, args, dynamic_axes=None):
        import onnx

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            pb.onnx.export(f, args, path, dynamic_axes)
            onnx.checker.check_model(path, full_check=True)
            self.f, self.model, self.session = f, onnx.load(path), open_session(path)
        self.ops = [node.op_type for node in self.model.graph.node]

    def __call__(self, *args):
        arrays = [x for x in tree.flatten(args)[0] if type(x) is float or hasattr(x, "dtype")]
        names = [x.name for x in self.model.graph.input]
        return self.session.run(None, dict(zip(names, map(numbers, arrays), strict=True)))

    def check(self, *args, tolerance=None):
        """Asserts that the model gives what the function does: shapes, dtypes and numbers."""
        tensors = tree.tree_map(lambda x: pb.asarray(x) if type(x) is np.ndarray else x, args)
        with np.errstate(all="ignore"):
            expected = list(map(numbers, tree.flatten(self.f(*tensors))[0]))
        for got, wanted in zip(self(*args), expected, strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(got, wanted)
                continue
            error = tolerance or {8: 1e-11, 4: 3e-5, 2: 4e-3}[wanted.dtype.itemsize]
            np.testing.assert_allclose(got, wanted, rtol=error, atol=error)
        return self


def agrees(f, *args, tolerance=None):
    return Exported(f, args).check(*args, tolerance=tolerance)

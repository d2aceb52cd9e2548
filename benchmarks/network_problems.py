"""The sizes and starting numbers for the `architectures`, the same for every library.

A problem's options hold the "architecture" and its "sizes", and may hold the "settings" of its
optimizer and the "storage" type of Pullback's weights. The rates are low, so that no gradient
falls among the slow, subnormal numbers while a step is timed.
"""

import math
import zlib

import numpy as np

from benchmarks import architectures
from benchmarks.problems import Problem

RESNET_18 = (64, 128, 256, 512)
MOBILENET_V2 = ((1, 16, 1), (6, 24, 2), (6, 24, 1), (6, 32, 2), (6, 32, 1), (6, 32, 1), (6, 64, 2))
MINILM = {"tokens": 30_522, "positions": 512, "width": 384, "heads": 12, "blocks": 6}
DISTILGPT2 = {"tokens": 50_257, "positions": 1024, "width": 768, "heads": 12, "blocks": 6}


def _starting_value(name, shape):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    value = rng.random(shape, np.float32)
    value -= 0.5
    if len(shape) == 1:
        return 0.2 * value + name.endswith(("weight", "running_var"))
    # A weight keeps the variance of its input. What else has several axes is a cache.
    value *= math.sqrt(12 / math.prod(shape[1:])) if "weight" in name else 2
    return value


def model_of(problem, xp, **extra):
    """The problem's model in either library, with numbers that depend on names and shapes alone."""
    model = problem.options["architecture"](xp, **problem.options["sizes"], **extra)
    shapes = {name: tuple(x.shape) for name, x in model.state_dict().items() if x.ndim}
    for name, shape in shapes.items():  # one at a time, or this would set the peak of memory
        model.load_state_dict({name: xp.asarray(_starting_value(name, shape))}, strict=False)
    return model


def _training(architecture, sizes, inputs, optimizer, lr, kind="training", **settings):
    options = {"architecture": architecture, "sizes": sizes, "settings": settings}
    return Problem(kind, inputs, optimizer=optimizer, lr=lr, options=options)


def _inference(architecture, sizes, inputs, storage=None):
    options = {"architecture": architecture, "sizes": sizes, "storage": storage}
    return Problem("inference", inputs, options=options)


def _images(batch, side, classes):
    rng = np.random.default_rng(0)
    images = rng.standard_normal((batch, 3, side, side), np.float32)
    return images, rng.integers(classes, size=batch)


def resnet_train(scale, batch=16, side=64, widths=RESNET_18, classes=10):
    sizes, inputs = {"widths": widths, "classes": classes}, _images(batch * scale, side, classes)
    return _training(architectures.resnet, sizes, inputs, "SGD", 1e-5, momentum=0.9)


def resnet_infer(scale, side=224, widths=RESNET_18, classes=1000):
    sizes = {"widths": widths, "classes": classes}
    return _inference(architectures.resnet, sizes, _images(scale, side, classes)[:1])


def mobilenet_train(scale, batch=16, side=64, blocks=MOBILENET_V2, classes=10):
    sizes, inputs = {"blocks": blocks, "classes": classes}, _images(batch * scale, side, classes)
    return _training(architectures.mobilenet, sizes, inputs, "SGD", 1e-4, momentum=0.9)


def _texts(rng, batch, length, sizes):
    text = rng.integers(sizes["tokens"], size=(batch, length))
    return text, rng.integers(sizes["classes"], size=batch)


def encoder(scale, batch=8, length=128, **sizes):
    sizes = {**MINILM, "classes": 4, **sizes}
    inputs = _texts(np.random.default_rng(0), batch * scale, length, sizes)
    return _training(architectures.encoder, sizes, inputs, "AdamW", 1e-5)


def varying_lengths(scale, batches=100, batch=8, shortest=16, longest=128, **sizes):
    """One step of this is a whole epoch of `encoder`, and its inputs are the batches."""
    rng, sizes = np.random.default_rng(0), {**MINILM, "classes": 4, **sizes}
    lengths = rng.integers(shortest, longest + 1, batches)
    inputs = tuple(_texts(rng, batch * scale, length, sizes) for length in lengths)
    return _training(architectures.encoder, sizes, inputs, "AdamW", 1e-5, kind="epoch")


def attention(scale, length=2048, width=512, heads=8):
    x = np.random.default_rng(0).standard_normal((1, length * scale, width), np.float32)
    inputs = (x, np.zeros_like(x))
    return _training(architectures.attention, {"width": width, "heads": heads}, inputs, "SGD", 0.1)


def embedding_sgd(scale, rows=1_000_000, width=32, lookups=4096):
    rng, lookups = np.random.default_rng(0), lookups * scale
    inputs = (rng.integers(rows, size=lookups), rng.standard_normal((lookups, width), np.float32))
    # The mean divides each gradient by this many, so a step closes a five-hundredth of each gap.
    lr = 1e-3 * lookups * width
    return _training(architectures.embedding, {"rows": rows, "width": width}, inputs, "SGD", lr)


def deep_lstm(scale, batch=32, length=64, width=256, layers=2):
    rng = np.random.default_rng(0)
    xs, targets = rng.standard_normal((2, length, batch * scale, width), np.float32)
    sizes = {"width": width, "layers": layers}
    return _training(architectures.deep_lstm, sizes, (xs, 0.1 * targets), "Adam", 1e-4)


def decode(scale, size=256, storage=None, **sizes):
    """Each step writes the same position. The cache holds noise past it, for the mask to hide."""
    sizes = {**DISTILGPT2, "batch": scale, "size": size, **sizes}
    token = np.random.default_rng(0).integers(sizes["tokens"], size=(scale, 1))
    return _inference(architectures.decoder, sizes, (token, np.array(size // 2)), storage)


def linear(scale, dtype, rows=64, width=1024):
    x = np.random.default_rng(0).standard_normal((rows * scale, width)).astype(dtype)
    return _inference(architectures.linear, {"width": width}, (x,), dtype)

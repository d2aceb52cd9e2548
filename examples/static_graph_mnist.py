"""A 784-512-256-128-10 network on MNIST as a static graph, with no optimizer.

    python examples/static_graph_mnist.py --data mnist
    python examples/static_graph_mnist.py --compare

The gradient is handed from layer to layer through `grad_ys`, and `assign_add` descends.
`--compare` times one step beside the same step written for `pb.jit`.
"""

import argparse
import itertools
import time

import numpy as np

import pullback as pb
from pullback import graph

SIZES = (784, 512, 256, 128, 10)
BATCH = 512
RATE = 0.01


def initial_layers(rng):
    """A pair of weights and biases for each layer."""
    return [
        (rng.uniform(-0.1, 0.1, shape).astype(np.float32), np.zeros(shape[1], np.float32))
        for shape in itertools.pairwise(SIZES)
    ]


def activations(images, layers):
    """The input, each hidden layer's output, and the logits. It takes nodes or tensors."""
    values = [images]
    for depth, (w, b) in enumerate(layers, 1):
        z = values[-1] @ w + b
        values.append(z if depth == len(layers) else pb.relu(z))
    return values


def cross_entropy(logits, one_hot):
    return -pb.mean(pb.sum(one_hot * pb.special.log_softmax(logits, axis=1), axis=1))


class StaticNetwork:
    def __init__(self, initial):
        self.images = graph.placeholder(np.float32, (None, SIZES[0]), "images")
        self.labels = graph.placeholder(np.float32, (None, SIZES[-1]), "labels")
        self.layers = [
            (graph.variable(w, f"w{i}"), graph.variable(b, f"b{i}"))
            for i, (w, b) in enumerate(initial)
        ]
        values = activations(self.images, self.layers)
        loss = cross_entropy(values[-1], self.labels)

        # Updates land together, so each layer's gradient sees the next layer's old weights.
        (upstream,) = graph.gradients(loss, values[-1])
        updates = []
        for (below, above), (w, b) in reversed(list(zip(itertools.pairwise(values), self.layers))):
            upstream, dw, db = graph.gradients(above, [below, w, b], grad_ys=upstream)
            updates += [graph.assign_add(w, -RATE * dw), graph.assign_add(b, -RATE * db)]

        self._train = graph.Executor(loss, updates=updates)
        self._predict = graph.Executor(pb.argmax(values[-1], axis=1))

    def step(self, images, one_hot):
        return self._train.run({self.images: images, self.labels: one_hot})

    def predict(self, images):
        return self._predict.run({self.images: images})


def jit_step(initial):
    """The same step, from tensors and one `backward`."""
    layers = [[pb.Tensor(x, requires_grad=True) for x in layer] for layer in initial]

    @pb.jit
    def step(images, one_hot):
        loss = cross_entropy(activations(images, layers)[-1], one_hot)
        loss.backward()
        for x in itertools.chain(*layers):
            x -= RATE * x.grad
        return loss.detach()

    return step


def load(source):
    data = pb.data.load_mnist(source)
    images = data.train_images.reshape(len(data.train_images), -1).astype(np.float32) / 255
    return images, np.eye(SIZES[-1], dtype=np.float32)[data.train_labels]


def train(images, one_hot, epochs=30, seed=0, report=print):
    """Trains on all but the first twelfth of the digits, and returns the accuracy on those."""
    held_out = len(images) // 12  # 5,000 of MNIST's 60,000
    rng = np.random.default_rng(seed)
    network = StaticNetwork(initial_layers(rng))
    accuracy = None
    for epoch in range(1, epochs + 1):
        order = held_out + rng.permutation(len(images) - held_out)
        batches = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH)
        loss = np.mean([network.step(images[rows], one_hot[rows]) for rows in batches])
        accuracy = np.mean(network.predict(images[:held_out]) == one_hot[:held_out].argmax(axis=1))
        report(f"epoch {epoch:2}: loss {loss:.4f}, held-out accuracy {accuracy:.2%}")
    return accuracy


def compare(images, one_hot, rounds=300):
    """The median seconds of a static step and of a `jit` step, taken in turns."""
    initial = initial_layers(np.random.default_rng(0))
    steps = (StaticNetwork(initial).step, jit_step(initial))
    times = np.empty((rounds, len(steps)))
    for turn, (column, step) in itertools.product(range(rounds), enumerate(steps)):
        start = time.perf_counter()
        step(images[:BATCH], one_hot[:BATCH])
        times[turn, column] = time.perf_counter() - start
    return np.median(times, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="sample", help="sample, mnist, or a folder of IDX files")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compare", action="store_true", help="time a step instead of training")
    options = parser.parse_args()
    if options.compare:
        static, jitted = compare(*load(options.data))
        print(f"static {static * 1e3:.2f} ms, jit {jitted * 1e3:.2f} ms: {static / jitted:.2f}x")
    else:
        train(*load(options.data), options.epochs, options.seed)

"""A two-layer network on MNIST with bare tensors: no modules and no optimizer.

    python examples/two_layer_sgd.py --data mnist

One unshuffled epoch on the full data set reproduces a published result: the weights' norms are
28.43779 and 10.45510, the training loss is 0.1977 and the training error is 0.0601.
"""

import argparse

import numpy as np

import pullback as pb


def logits_of(images, w1, w2):
    return (images @ w1).relu() @ w2


def cross_entropy(logits, labels):
    chosen = logits[np.arange(len(labels)), labels]
    return (pb.special.logsumexp(logits, axis=1) - chosen).mean()


def train(images, labels, dtype=np.float64, compiled=True, rate=0.2, batch=100):
    """Takes one epoch of SGD, and returns the weights' norms, the loss and the error."""
    images = images.reshape(len(images), -1).astype(np.float32) / 255
    np.random.seed(0)
    w1 = np.random.randn(784, 100).astype(np.float32) / np.sqrt(100)
    w2 = np.random.randn(100, 10).astype(np.float32) / np.sqrt(10)
    weights = [pb.Tensor(w, requires_grad=True, dtype=dtype) for w in (w1, w2)]

    def step(x, y):
        cross_entropy(logits_of(x, *weights), y).backward()
        for w in weights:
            w -= rate * w.grad  # this also clears the gradient, which is now stale

    if compiled:
        step = pb.jit(step)
    for start in range(0, len(images), batch):
        step(images[start : start + batch], labels[start : start + batch])

    with pb.no_grad():
        logits = logits_of(images, *weights)
        loss = cross_entropy(logits, labels).item()
    error = np.mean(logits.numpy().argmax(axis=1) != labels)
    return *(np.linalg.norm(w.numpy()) for w in weights), loss, error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", default="sample", help="sample, mnist or a folder of IDX files")
    parser.add_argument("--dtype", default="float64", choices=["float32", "float64"])
    parser.add_argument("--eager", action="store_true", help="do not compile the step")
    args = parser.parse_args()
    data = pb.data.load_mnist(args.data)
    result = train(data.train_images, data.train_labels, args.dtype, not args.eager)
    print("|W1| = {:.5f}, |W2| = {:.5f}, loss {:.4f}, error {:.4f}".format(*result))

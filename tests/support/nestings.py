"""Every way to ask for the first two derivatives of a function from a number to a number."""

import numpy as np

import pullback as pb


def forward(f):
    return lambda x: pb.jvp(f, (x,), (1.0,))[1]


def in_scan(f):
    return lambda x: pb.scan(lambda total, w: (total + w * f(x), None), 0.0, np.full(2, 0.5))[0]


def in_vmap(f):
    return lambda x: pb.vmap(f)(x * np.ones(2)).mean()


def by_backward(f):
    def slope(x):
        x = pb.Tensor(x, requires_grad=True)
        f(x).backward()
        return x.grad.item()

    return slope


def twice_by_backward(f):
    def curvature(x):
        x = pb.Tensor(x, requires_grad=True)
        (slope,) = pb.autograd.grad(f(x), x, create_graph=True)
        return pb.autograd.grad(slope, x)[0].item()

    return curvature


FIRST = {
    "grad": pb.grad,
    "jvp": forward,
    "backward": by_backward,
    "grad-scan": lambda f: pb.grad(in_scan(f)),
    "jvp-vmap": lambda f: forward(in_vmap(f)),
    "grad-vmap": lambda f: pb.grad(in_vmap(f)),
    "vmap-grad": lambda f: in_vmap(pb.grad(f)),
}

SECOND = {
    "grad-grad": lambda f: pb.grad(pb.grad(f)),
    "jvp-jvp": lambda f: forward(forward(f)),
    "grad-jvp": lambda f: pb.grad(forward(f)),
    "hessian-vmap": lambda f: pb.hessian(in_vmap(f)),
    "grad-grad-scan": lambda f: pb.grad(pb.grad(in_scan(f))),
    "backward-twice": twice_by_backward,
}


def falls_back(compiled):
    """Whether the latest program of a compiled function calls back into Python."""
    return any(step.kind == "numpy" for step in compiled._last_program.kernels(inside=True))

"""The workloads in Pullback, written as a user would write them."""

from functools import partial

import numpy as np

import pullback as pb
from benchmarks import formulas, networks, science
from benchmarks.cases import Step
from benchmarks.network_problems import model_of
from pullback import nn, optim
from pullback.nn import functional as F


def _training(problem, compiled, model, loss_of):
    if problem.weights:
        names = [name for name, _ in model.named_parameters()]
        model.load_state_dict(dict(zip(names, problem.weights, strict=True)))
    settings = problem.options.get("settings", {})
    optimizer = getattr(optim, problem.optimizer)(model.parameters(), lr=problem.lr, **settings)

    def step(*batch):
        optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        optimizer.step()
        return loss

    return Step(pb.jit(step) if compiled else step, problem.inputs, lambda loss: loss.item())


def classifier(problem, compiled):
    model = networks.classifier(nn, problem)
    return _training(problem, compiled, model, lambda x, y: F.cross_entropy(model(x), y))


def gpt(problem, compiled):
    model = networks.gpt(nn, **problem.options)
    return _training(problem, compiled, model, model.loss)


def training(problem, compiled):
    model = model_of(problem, pb)
    return _training(problem, compiled, model, model.loss)


def epoch(problem, compiled):
    return training(problem, compiled).over(problem.inputs)


def inference(problem, compiled):
    model = model_of(problem, pb).eval()
    if storage := problem.options["storage"]:
        model.to(getattr(pb, storage))

    @pb.no_grad()
    def predict(*inputs):
        return model(*inputs)

    return Step(pb.jit(predict) if compiled else predict, problem.inputs, lambda y: (y.numpy(),))


class LSTM(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.from_input = nn.Linear(width, 4 * width, bias=False)
        self.from_state = nn.Linear(width, 4 * width)

    def cell(self, state, x):
        h, c = state
        i, f, g, o = pb.split(self.from_input(x) + self.from_state(h), 4, axis=1)
        c = pb.sigmoid(f) * c + pb.sigmoid(i) * pb.tanh(g)
        h = pb.sigmoid(o) * pb.tanh(c)
        return (h, c), h

    def forward(self, xs):
        zeros = pb.zeros_like(xs[0])
        return pb.scan(self.cell, (zeros, zeros), xs)[1]


def lstm(problem, compiled):
    model = LSTM(problem.inputs[0].shape[-1])
    return _training(problem, compiled, model, lambda xs, ys: F.mse_loss(model(xs), ys))


def pinn(problem, compiled):
    model = nn.Sequential(*networks.dense(nn, problem.options["widths"], nn.Tanh))
    return _training(problem, compiled, model, partial(formulas.burgers, pb, pb.grad, model))


def gradient(problem, compiled):
    scan = formulas.python_scan(np) if problem.options.get("unrolled") else pb.scan
    f = pb.value_and_grad(partial(getattr(formulas, problem.options["formula"]), np, scan))
    return Step(pb.jit(f) if compiled else f, problem.inputs, lambda result: result)


def _assign(x, index, value):
    x[index] = value
    return x


def scientific(problem, compiled):
    dialect = science.Dialect(
        pb,
        pb.scan,
        pb.cond,
        pb.while_loop,
        pb.grad,
        pb.jacfwd,
        pb.special.gammaln,
        pb.linalg.solve_triangular,
        _assign,
        lambda test, body, start, turns: pb.while_loop(test, body, start, max_steps=100_000),
    )
    f = partial(problem.options["function"], dialect)
    f = pb.value_and_grad(f) if problem.options["differentiated"] else f
    return Step(pb.jit(f) if compiled else f, problem.inputs, lambda result: result)


def small_ops(problem, compiled):
    x = pb.Tensor(problem.inputs[0], requires_grad=True)
    return Step(formulas.small_ops, (x, problem.options["ops"]), lambda slope: (slope.numpy(),))

"""The workloads in PyTorch: fused optimizers, fused attention, `nn.LSTM`, channels last."""

from dataclasses import replace
from functools import partial

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks import architectures, formulas, networks
from benchmarks.cases import Step
from benchmarks.network_problems import model_of


def _inputs(problem, model):
    """The inputs as tensors, or as Python's own numbers. Images put the model channels last."""
    x, *rest = (torch.from_numpy(x) if x.ndim else x.item() for x in problem.inputs)
    if x.ndim == 4:
        model.to(memory_format=torch.channels_last)
        x = x.to(memory_format=torch.channels_last)
    return (x, *rest)


def _training(problem, compiled, model, loss_of, fused=True):
    trained = [p for p in model.parameters() if p.requires_grad]
    if problem.weights:
        for parameter, weight in zip(trained, problem.weights, strict=True):
            parameter.data.copy_(torch.from_numpy(weight))
    inputs = _inputs(problem, model)
    settings = {"lr": problem.lr, "fused": fused, **problem.options.get("settings", {})}
    optimizer = getattr(torch.optim, problem.optimizer)(trained, **settings)
    loss_of = torch.compile(loss_of) if compiled else loss_of

    def step(*batch):
        optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        optimizer.step()
        return loss

    return Step(step, inputs, torch.Tensor.item)


def classifier(problem, compiled):
    model = networks.classifier(nn, problem)
    return _training(problem, compiled, model, lambda x, y: F.cross_entropy(model(x), y))


def gpt(problem, compiled):
    model = networks.gpt(nn, **problem.options)
    return _training(problem, compiled, model, model.loss)


def training(problem, compiled):
    sparse = problem.options["architecture"] is architectures.embedding
    model = model_of(problem, torch, sparse=True) if sparse else model_of(problem, torch)
    # A fused optimizer takes no sparse gradient.
    return _training(problem, compiled, model, model.loss, fused=not sparse)


def epoch(problem, compiled):
    step = training(replace(problem, inputs=problem.inputs[0]), compiled)
    return step.over([tuple(map(torch.from_numpy, batch)) for batch in problem.inputs])


def inference(problem, compiled):
    model = model_of(problem, torch).eval()
    inputs = _inputs(problem, model)
    if compiled:
        from torch._inductor import config

        config.freezing = True  # it may then fold batch norms, and pack the weights once
        model = torch.compile(model)
    return Step(torch.inference_mode()(model), inputs, lambda y: (y.numpy(),))


def lstm(problem, compiled):
    width = problem.inputs[0].shape[-1]
    model = nn.LSTM(width, width)
    model.bias_hh_l0.requires_grad_(False).zero_()  # the others have one bias, not two
    return _training(problem, compiled, model, lambda xs, ys: F.mse_loss(model(xs)[0], ys))


def pinn(problem, compiled):
    model = nn.Sequential(*networks.dense(nn, problem.options["widths"], nn.Tanh))

    def by_autograd(x, t):
        x, t = x.detach().requires_grad_(), t.detach().requires_grad_()
        u = model(torch.stack([x, t], dim=1))[:, 0]
        u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        return formulas.burgers_residual(u, u_t, u_x, u_xx)

    # The compiler cannot differentiate `autograd.grad` again, but it can `func.grad`.
    by_func = partial(formulas.burgers, torch, torch.func.grad, model)
    return _training(problem, compiled, model, by_func if compiled else by_autograd)


def gradient(problem, compiled):
    f = partial(getattr(formulas, problem.options["formula"]), torch, formulas.python_scan(torch))

    def by_autograd(x, *rest):
        value = f(x.requires_grad_(), *rest)
        return torch.autograd.grad(value, x)[0], value.detach()

    both = torch.compile(torch.func.grad_and_value(f)) if compiled else by_autograd

    def step(*arrays):
        return both(*map(torch.from_numpy, arrays))

    return Step(step, problem.inputs, lambda result: (result[1].numpy(), result[0].numpy()))


def small_ops(problem, compiled):
    x = torch.tensor(problem.inputs[0], requires_grad=True)
    return Step(formulas.small_ops, (x, problem.options["ops"]), lambda slope: (slope.numpy(),))

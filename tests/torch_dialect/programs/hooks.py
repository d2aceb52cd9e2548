"""A causal convolution with weight norm, hooks, a function and an optimizer of its own."""

import math

import torch
from torch import nn
from torch.nn.utils import parametrizations, weight_norm
from torch.optim.optimizer import Optimizer, required


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return gradient.neg() * ctx.strength, None


class Lamb(Optimizer):
    def __init__(self, params, lr=required, betas=(0.9, 0.99)):
        super().__init__(params, dict(lr=lr, betas=betas))

    def __setstate__(self, state):
        super().__setstate__(state)

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for p in filter(lambda p: p.grad is not None, group["params"]):
                if p.grad.is_sparse:
                    raise RuntimeError("Gradients must be dense.")
                state = self.state[p]
                if len(state) == 0:
                    state["step"] = 0
                    state["mean"] = torch.zeros_like(p, memory_format=torch.preserve_format)
                    state["square"] = torch.zeros_like(p.data)
                state["step"] += 1
                state["mean"].mul_(beta1).add_(p.grad, alpha=1 - beta1)
                state["square"].mul_(beta2).addcmul_(p.grad, p.grad, value=1 - beta2)
                move = state["mean"] / state["square"].sqrt().add(1e-4)
                trust = p.norm().clamp(0.1, 10) / move.norm().clamp_min(1e-3)
                p.sub_(move * trust, alpha=group["lr"] * (1 - beta1 ** state["step"]))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.pad = nn.ConstantPad1d((2, 0), 0.0)
        self.conv = weight_norm(nn.Conv1d(2, 4, 2, dilation=2))
        self.act = nn.PReLU()
        self.head = parametrizations.weight_norm(nn.Linear(4, 3))

    def forward(self, x):
        x = self.act(self.conv(self.pad(x))).mean(2)
        if x.requires_grad:
            x.register_hook(lambda gradient: gradient.clamp(-0.1, 0.1))
        return self.head(x + Reversal.apply(x, 0.3))


def setup(device):
    model, seen = Net().to(device), {}
    optimizer = Lamb(model.parameters(), lr=0.1)
    model.conv.register_forward_hook(lambda module, args, output: seen.update(conv=output))
    model.head.register_forward_pre_hook(lambda module, args: args[0] * math.sqrt(2))
    model.head.bias.register_hook(lambda gradient: gradient * torch.tensor([1, 0, 2]))

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y) + 0.1 * seen.pop("conv").abs().mean()
        loss.backward()
        optimizer.step()
        return loss

    return model, step, [(torch.randn(3, 2, 5), torch.randn(3, 3)) for _ in range(3)]


def evaluate(model, batch):
    """Which places mattered to the first class."""
    found = []
    handles = [
        model.act.register_forward_hook(lambda m, args, output: found.append(output.detach())),
        model.act.register_full_backward_hook(lambda m, inward, outward: found.append(outward[0])),
    ]
    x = batch[0].clone().requires_grad_()
    model(x)[:, 0].sum().backward()
    for handle in handles:
        handle.remove()
    activations, gradients = found
    return (gradients.mean(2, True) * activations).sum(1).relu(), x.grad.abs().max(1).values

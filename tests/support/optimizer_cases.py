"""Optimizers and schedules over their options. Each case suits Pullback and PyTorch alike."""

OPTIMIZERS = [
    ("SGD", dict(lr=0.1)),
    ("SGD", dict(lr=0.1, momentum=0.9, weight_decay=0.1)),
    ("SGD", dict(lr=0.1, momentum=0.9, dampening=0.3)),
    ("SGD", dict(lr=0.01, momentum=0.5, nesterov=True, maximize=True)),
    ("Adam", dict()),
    ("Adam", dict(lr=0.1, betas=(0.0, 0.5), eps=1e-2, weight_decay=0.1)),
    ("Adam", dict(lr=0.1, betas=(0.5, 0.6), amsgrad=True, maximize=True)),
    ("AdamW", dict(lr=0.1)),
    ("AdamW", dict(lr=0.1, weight_decay=0.3, amsgrad=True)),
    ("RMSprop", dict()),
    ("RMSprop", dict(alpha=0.8, eps=1e-3, weight_decay=0.1, momentum=0.7, centered=True)),
    ("RMSprop", dict(maximize=True, momentum=0.5)),
]

SCHEDULES = {
    "step": lambda s, o: s.StepLR(o, 3, 0.5),
    "multi-step": lambda s, o: s.MultiStepLR(o, [2, 5, 5, 9], 0.3),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.9),
    "constant": lambda s, o: s.ConstantLR(o, 0.25, 4),
    "linear": lambda s, o: s.LinearLR(o, 0.1, 0.9, 6),
    "linear to zero": lambda s, o: s.LinearLR(o, 1.0, 0.0, 6),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 5, 1e-3),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, eta_min=1e-3),
    "longer restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2),
    "lambda": lambda s, o: s.LambdaLR(o, [lambda i: min(1, (i + 1) / 4), lambda i: 0.9**i]),
    "warm-up": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, total_iters=4), s.CosineAnnealingLR(o, 10)], [4]
    ),
    "three parts": lambda s, o: s.SequentialLR(
        o, [s.ConstantLR(o, 0.5, 9), s.ExponentialLR(o, 0.8), s.StepLR(o, 2)], [3, 7]
    ),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9)]),
}


def two_groups(library, name="SGD", options=None, dtype="float64"):
    """Three parameters in two groups, their optimizer, and a step in which one goes unused."""
    values = ([[0.5, -1.0, 2.0], [1.5, 0.3, -0.7]], 0.8, [1.0, 2.0])
    dtype = getattr(library, dtype)
    twist = 1 + 0.5j if "complex" in str(dtype) else 1
    params = [(library.tensor(x, dtype=dtype) * twist).requires_grad_() for x in values]
    groups = [{"params": params[:1]}, {"params": params[1:], "lr": 0.05}]
    optimizer = getattr(library.optim, name)(groups, **(options or {}))

    def step(use_all=True):
        optimizer.zero_grad()
        loss = (library.sin(params[0]) * params[1]).abs().sum()
        if use_all:
            loss = loss + (params[2].abs() ** 2).sum()
        loss.backward()
        optimizer.step()
        return loss

    return params, optimizer, step

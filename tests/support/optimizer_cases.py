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
    ("Adadelta", dict(rho=0.8, eps=1e-3, weight_decay=0.1, maximize=True)),
    ("Adagrad", dict(lr=0.1, lr_decay=0.2, weight_decay=0.1, initial_accumulator_value=0.3)),
    ("Adamax", dict(lr=0.1, betas=(0.5, 0.6), weight_decay=0.1)),
    ("NAdam", dict(lr=0.1, weight_decay=0.1, momentum_decay=0.5, decoupled_weight_decay=True)),
    ("RAdam", dict(lr=0.1, betas=(0.5, 0.95), weight_decay=0.1)),
    ("ASGD", dict(lr=0.1, lambd=0.1, t0=1, weight_decay=0.1)),
    ("Rprop", dict(lr=0.43, etas=(0.4, 1.5), step_sizes=(0.04, 0.8))),
    ("Adafactor", dict(lr=0.6, weight_decay=0.1, d=1.1)),
]


def own_step(schedules):
    class WarmUp(schedules._LRScheduler):
        """Overrides `step` and hands over to another schedule, as published warm-ups do."""

        def __init__(self, optimizer, after):
            self.after = after
            super().__init__(optimizer)

        def get_lr(self):
            return [rate * self._step_count / 4 for rate in self.base_lrs]

        def step(self, epoch=None):
            if self.last_epoch < 3:
                return super().step(epoch)
            self.after.step(epoch=epoch)
            self._last_lr = self.after.get_last_lr()

    return WarmUp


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
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda i: 0.9 + i / 100),
    "polynomial": lambda s, o: s.PolynomialLR(o, 9, 2.0),
    "cyclic": lambda s, o: s.CyclicLR(o, [0.01, 0.02], 0.1, 3, 2, "triangular2"),
    "fading cycles": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 2, mode="exp_range", gamma=0.9),
    "own cycles": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 2, scale_fn=lambda n: 1 / n),
    "one cycle": lambda s, o: s.OneCycleLR(o, [0.1, 0.3], 20),
    "three phases": lambda s, o: s.OneCycleLR(
        o, 0.1, epochs=4, steps_per_epoch=5, anneal_strategy="linear", three_phase=True
    ),
    "own step": lambda s, o: own_step(s)(o, s.CosineAnnealingLR(o, 12)),
    "own step first": lambda s, o: s.SequentialLR(
        o, [own_step(s)(o, s.ExponentialLR(o, 0.9)), s.PolynomialLR(o, 8)], [6]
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

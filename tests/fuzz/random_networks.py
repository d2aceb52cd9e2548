"""Seeded random networks, large enough to be tiled and packed, trained with and without `jit`."""

import copy

import numpy as np

import pullback as pb
from fuzz.random_calls import assert_close
from pullback import nn, optim
from pullback.nn import functional as F

WIDTHS = [1, 3, 6, 8, 10, 16, 20, 32, 33, 48]
OPTIMIZERS = [
    lambda p: optim.SGD(p, lr=0.05),
    lambda p: optim.SGD(p, lr=0.05, momentum=0.9, nesterov=True, weight_decay=0.01),
    # A large eps keeps a gradient that is only rounding error from being scaled up.
    lambda p: optim.AdamW(p, lr=1e-3, eps=1e-2),
    lambda p: optim.RMSprop(p, lr=1e-3, eps=1e-2),
]


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Outputs(nn.Sequential):
    def forward(self, x):
        return super().forward(x)[0]


def _layer(pick, shape, is_smooth):
    """A layer for rows, sequences or images of this shape."""
    width, size, channels = pick(WIDTHS), pick([1, 2, 3, 3, 5]), shape[1]
    activation = pick([nn.Tanh, nn.GELU, nn.SiLU] + ([] if is_smooth else [nn.ReLU] * 3))
    options = [activation, activation, lambda: nn.Dropout(0.2)]
    if len(shape) < 4:
        last, heads = shape[-1], pick([n for n in (1, 2, 3, 4) if shape[-1] % n == 0])
        options += [lambda: nn.Linear(last, width * pick([1, 1, 7]), bias=pick([True, False]))] * 4
        options += [lambda: Residual(nn.Linear(last, width), activation(), nn.Linear(width, last))]
        options += [lambda: pick([nn.LayerNorm, nn.RMSNorm])(last, eps=0.01)]
        options += [lambda: nn.BatchNorm1d(channels, eps=0.01)] * (shape[0] > 1)
        if len(shape) == 3:
            options += [
                lambda: nn.TransformerEncoderLayer(last, heads, width, 0.1, "gelu", 0.01, True),
                lambda: Outputs(pick([nn.LSTM, nn.GRU, nn.RNN])(last, width, batch_first=True)),
                lambda: nn.Conv1d(channels, width, size, pick([1, 2]), size // 2),
            ]
        return pick(options)()
    groups, dilation = pick([1, 1, 1, channels]), pick([1, 1, 2])
    out, padding = width if groups == 1 else channels, pick([0, size // 2])
    if min(shape[2:]) + 2 * padding > dilation * (size - 1):
        stride = pick([1, 1, 2, (1, 2)])
        options += [lambda: nn.Conv2d(channels, out, size, stride, padding, dilation, groups)] * 5
    if min(shape[2:]) >= 3:
        pool = pick([nn.AvgPool2d] + ([] if is_smooth else [nn.MaxPool2d] * 2))
        options += [lambda: pool(*pick([(2,), (3, 2, 1), (2, 1)]))]
        options += [lambda: nn.BatchNorm2d(channels, eps=0.01)]
    if max(shape[2:]) < 12:
        options += [lambda: nn.ConvTranspose2d(channels, width, size, 2)]
    options += [lambda: Residual(nn.Conv2d(channels, channels, 3, padding=1), activation())]
    return pick(options)()


def check(seed):
    rng = np.random.default_rng(seed)
    pb.manual_seed(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    is_single = pick([True, False])  # and then smooth, since a kink is often within its rounding
    rows = (pick([1, 7, 32, 100, 257, 1000]), pick(WIDTHS) * pick([1, 9]))
    sequences = (pick([1, 4, 13]), pick([1, 5, 16, 35]), pick(WIDTHS))
    images = (pick([1, 5, 16]), pick([1, 3, 8, 20]), pick([4, 9, 16]), pick([4, 7, 18]))
    x = rng.normal(size=pick([rows, sequences, images, images]))
    layers, y = [], pb.zeros(x.shape)
    with pb.no_grad():
        for _ in range(rng.integers(1, 6)):
            layers.append(_layer(pick, y.shape, is_single))
            y = layers[-1](y)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(y[0].size, 10))
    try:
        labels = rng.integers(10, size=len(x))
        if is_single:
            _compare(model, x.astype(np.float32), labels, pick(OPTIMIZERS), 1e-3)
        else:
            _check_slope(model.double(), x, labels, rng)
            _compare(model, x, labels, pick(OPTIMIZERS), 1e-8)
        _compare_predictions(model.eval(), x, pick([None, pb.bfloat16]), rng)
    except Exception as error:
        error.add_note(f"{x.shape}, {'float32' if is_single else 'float64'}, {model}")
        raise


def _check_slope(model, x, labels, rng):
    start = {  # a bias of zero can leave a ReLU on its kink
        name: p.numpy() + rng.normal(0, 0.01, p.shape) for name, p in model.named_parameters()
    }
    direction = {name: rng.normal(size=p.shape) / p.size**0.5 for name, p in start.items()}
    model = copy.deepcopy(model)

    def loss(t):
        pb.manual_seed(0)
        moved = {name: p + t * direction[name] for name, p in start.items()}
        return F.cross_entropy(pb.functional_call(model, moved, (x,)), labels)

    slope = pb.grad(loss)(0.0).item()
    errors = (abs((loss(h) - loss(-h)).item() / (2 * h) - slope) for h in (1e-6, 1e-8))
    assert any(error < 1e-6 * (1 + abs(slope)) for error in errors), "gradient against differences"


def _compare_predictions(model, x, dtype, rng):
    """Compiled code keeps what it prepares of the weights, until one of them changes."""
    model = model.to(dtype) if dtype else model
    predict, tensors = pb.jit(pb.no_grad(model.forward)), [*model.parameters()]
    for changes in (False, False, True, False):
        if changes:
            tensors[rng.integers(len(tensors))].data *= 0.5
        found, wanted = (y.numpy().astype(float) for y in (predict(x), model(x)))
        tolerance = (0.1 if dtype else 1e-3) * (1 + np.abs(wanted).max())
        assert np.abs(found - wanted).max() <= tolerance, "compiled prediction against eager"


def _compare(model, x, labels, make_optimizer, tolerance):
    def trained(model, jit):
        pb.manual_seed(0)
        optimizer = make_optimizer(model.parameters())

        @jit
        def step(x):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), labels)
            loss.backward()
            optimizer.step()
            return loss

        losses = [step(x).detach(), step(x[::-1]).detach()]
        return [*losses, *(p.grad for p in model.parameters()), *model.state_dict().values()]

    wanted = trained(copy.deepcopy(model), lambda f: f)
    assert_close(trained(model, pb.jit), wanted, tolerance, "compiled against eager")

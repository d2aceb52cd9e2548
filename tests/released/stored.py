"""Objects that users store, and for each a use of it that gives numbers or text.

The pickles name this module's classes and functions, as a user's pickles name the user's.
"""

import functools

import numpy as np

import pullback as pb
from pullback import graph, nn, optim
from pullback.data import DataLoader, TensorDataset, random_split
from pullback.nn import functional as F
from pullback.optim import lr_scheduler

CASES = {}


def case(name, make, use):
    CASES[name] = make, use


def ramp(*shape):
    return np.sin(np.arange(1.0, 1 + np.prod(shape))).reshape(shape)


def raised(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error
    raise AssertionError(f"{function} did not raise")


def with_gradient(x):
    (x * x).sum().backward()
    return x


def differentiate_again(x):
    return [x, x.grad, with_gradient(x).grad, type(x).__name__, str(x.dtype)]


def write_to(x):
    x[0] = 7
    return x


case("tensor", lambda: with_gradient(pb.Tensor(ramp(3), requires_grad=True)), differentiate_again)
case("parameter", lambda: with_gradient(nn.Parameter(ramp(2).astype("f"))), differentiate_again)
case("view", lambda: pb.Tensor(ramp(2, 3)).T[1:], write_to)
case("integers", lambda: pb.arange(3), lambda x: [x + 1, str(x.dtype)])
case("state_dict", lambda: nn.BatchNorm1d(2).state_dict(), lambda state: [*state.items()])
case("device", lambda: pb.device("cpu"), lambda device: [device.type, pb.ones(1).to(device)])
case("c_", lambda: pb.c_, lambda c_: c_[ramp(2), ramp(2)])
case("partial", lambda: functools.partial(pb.cumsum, axis=1), lambda f: f(ramp(2, 2)))
case("bound method", lambda: pb.Tensor(ramp(2, 2)).sum, lambda total: total(0))
case("namespace info", pb.__array_namespace_info__, lambda info: sorted(info.dtypes()))


def fields(result):
    return [type(result).__name__, *result._asdict().items()]


case("topk", lambda: pb.topk(ramp(4), 2), fields)
case("max by dim", lambda: pb.Tensor(ramp(2, 2)).max(dim=1), fields)
for unique in ("unique_all", "unique_counts", "unique_inverse"):
    case(unique, lambda name=unique: getattr(pb, name)(np.array([2, 1, 2])), fields)
for factor in ("eigh", "qr", "slogdet", "svd"):
    case(factor, lambda name=factor: getattr(pb.linalg, name)(np.diag([2.0, 3.0])), fields)


def message(error):
    return [[kind.__name__ for kind in type(error).__mro__ if kind.__name__[0] != "_"], str(error)]


case("ShapeError", lambda: raised(pb.matmul, ramp(2, 3), ramp(2, 3)), message)
case("LinAlgError", lambda: raised(pb.linalg.inv, ramp(2, 3)), message)
for kind in ("AnomalyError", "CaptureError", "CheckpointError", "GradientError"):
    case(kind, lambda name=kind: getattr(pb, name)("a message"), message)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 2), nn.Linear(2, 1)
        self.steps = [F.gelu, pb.copy, pb.Tensor.tanh, nn.ReLU()]

    def forward(self, x):
        x = self.first(x)
        return self.last(sum(step(x) for step in self.steps))

    @pb.jit
    def predict(self, x):
        return self(x)


def run_module(module, *shape):
    pb.manual_seed(1)
    output = module(ramp(*shape))
    output = output[0] if isinstance(output, tuple) else output
    (output * ramp(*output.shape)).sum().backward()
    return [output, [[name, p.grad] for name, p in module.named_parameters()]]


def convolutional():
    layers = nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*layers)


case("module", Network, lambda module: run_module(module, 2, 3))
case("convolution", convolutional, lambda module: run_module(module, 2, 1, 3, 3))
case("lstm", lambda: nn.LSTM(1, 1), lambda module: run_module(module, 2, 1, 1))
case("attention", lambda: nn.TransformerEncoderLayer(4, 2, 2), lambda m: run_module(m, 2, 1, 4))
case("loss", lambda: nn.CrossEntropyLoss(pb.Tensor([1.0, 2])), lambda f: f(ramp(2, 2), [0, 1]))


def energy(x):
    return np.sum(np.tanh(x) ** 2)


@pb.jit
def decorated(x):
    return energy(2 * x)


def call(function):
    return function(ramp(2, 3))


def after_a_call(function):
    call(function)
    return function


case("jit", lambda: after_a_call(pb.jit(energy)), call)
case("jit as a decorator", lambda: decorated, call)
case("jit of a library function", lambda: pb.jit(pb.cumsum), call)
case("jit of a module", lambda: pb.jit(Network()), lambda f: [call(f), [*f.parameters()]])
case("jit of a method", lambda: pb.jit(Network().forward), call)
case("jit in a class", lambda: Network().predict, call)
case("report", lambda: after_a_call(pb.jit(energy)).explain(), lambda text: repr(text))
case("listing", lambda: pb.capture(energy, 1.0).program, lambda text: repr(text))


def descend(weight, optimizer, schedule=None):
    def loss():
        optimizer.zero_grad()
        value = pb.sum((weight - 2) ** 4)
        value.backward()
        return value

    rates = []
    for _ in range(3):
        optimizer.step(loss)
        if schedule is not None:
            schedule.step(*[1.0] * isinstance(schedule, lr_scheduler.ReduceLROnPlateau))
        rates.append(optimizer.param_groups[0]["lr"])
    return [weight, rates]


def in_mid_run(kind, options, schedule=None):
    weight = nn.Parameter(ramp(2))
    optimizer = kind([weight], lr=0.01, **options)
    parts = weight, optimizer, schedule and schedule(optimizer)
    descend(*parts)
    return parts


def harmonic(epoch):
    return 1 / (1 + epoch)


def two_schedules(optimizer):
    return [lr_scheduler.LinearLR(optimizer), lr_scheduler.ExponentialLR(optimizer, 0.9)]


for kind, options, schedule in (
    (optim.SGD, {"momentum": 0.5}, lambda o: lr_scheduler.StepLR(o, 2)),
    (optim.Adam, {"amsgrad": True}, lambda o: lr_scheduler.CosineAnnealingLR(o, 9)),
    (optim.AdamW, {}, lambda o: lr_scheduler.SequentialLR(o, two_schedules(o), [4])),
    (optim.RMSprop, {"centered": True}, lambda o: lr_scheduler.LambdaLR(o, harmonic)),
    (optim.LBFGS, {"max_iter": 2}, None),
):
    case(
        kind.__name__, functools.partial(in_mid_run, kind, options, schedule), lambda p: descend(*p)
    )
for name, schedule in {
    "ChainedScheduler": lambda o: lr_scheduler.ChainedScheduler(two_schedules(o)),
    "ConstantLR": lr_scheduler.ConstantLR,
    "MultiStepLR": lambda o: lr_scheduler.MultiStepLR(o, [2, 5]),
    "ReduceLROnPlateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=3),
    "WarmRestarts": lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 4),
}.items():
    case(name, functools.partial(in_mid_run, optim.SGD, {}, schedule), lambda p: descend(*p))


def used_generator():
    generator = pb.Generator(5)
    generator.normal(size=2)
    return generator


def loader():
    part, _ = random_split(TensorDataset(ramp(6, 1), np.arange(6)), [5, 1])
    return DataLoader(part, batch_size=2, shuffle=True, generator=used_generator())


case("generator", used_generator, lambda g: [g.normal(size=2), g.integers(100, size=2)])
case("bound draw", lambda: used_generator().uniform, lambda draw: draw(size=2))
case("loader", loader, list)
case("frozen normal", lambda: pb.stats.norm(1, 2), lambda d: d.logpdf(0.5))
case("frozen poisson", lambda: pb.stats.poisson(pb.Tensor(2.0)), lambda d: d.logpmf(1))
case(
    "frozen vector",
    lambda: pb.stats.multivariate_normal([0, 1.0], np.eye(2)),
    lambda d: d.pdf([0, 0]),
)


def small_graph():
    x, w = graph.placeholder(np.float64, (None, 2), "x"), graph.variable(ramp(2, 2))
    y = pb.sum(np.tanh(np.matmul(x, w)).transpose(1, 0)[0])
    return x, [y, *graph.gradients(y, [w])]


def used_executor():
    x, fetches = small_graph()
    executor = graph.Executor(fetches)
    executor.run({x: ramp(1, 2)})
    return x, executor


case(
    "graph", small_graph, lambda p: [str(p[0].shape), graph.Session().run(p[1], {p[0]: ramp(3, 2)})]
)
case("executor", used_executor, lambda parts: parts[1].run({parts[0]: ramp(3, 2)}))


def outcome(name, thing):
    """What using the case's object gives, as a flat list of numbers and strings."""
    return list(_flat(CASES[name][1](thing)))


def _flat(value):
    if isinstance(value, list | tuple):
        for item in value:
            yield from _flat(item)
    elif isinstance(value, pb.Tensor | np.ndarray | np.generic):
        yield str(value.shape)
        yield from np.ravel(value.tolist()).tolist()
    else:
        yield value


# The command whose checkpoint is kept.
TRAINING = ["train", "--model", "cnn", "--batch-size", "16", "--eager", "--json"]

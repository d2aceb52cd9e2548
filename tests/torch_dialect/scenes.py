"""Short programs that run on either library. Each yields what it sees, with what PyTorch gives."""

import collections
import copy
import pickle
import warnings

import numpy as np

SCENES = {}


def scene(function):
    SCENES[function.__name__] = function
    return function


@scene
def spellings_that_numpy_means_otherwise(torch):
    x = torch.tensor([[1.0, 4.0], [3.0, 2.0]])
    yield (x.size(0), x.size(), x.size().numel(), x.shape[1:].numel()), (2, (2, 2), 4, 2)
    yield x.var(1), [4.5, 0.5]
    yield x.max(1), [[4, 3], [1, 0]]
    yield x.sum(1, True), [[5], [5]]
    yield x.repeat(2, 1).shape, (4, 2)
    yield x.transpose(0, 1), [[1, 3], [4, 2]]
    yield torch.split(x, 1)[1], [[3, 2]]
    yield (torch.equal(x, x + 0), x.median(), x.squeeze(0).shape), (True, 2, (2, 2))
    yield x.sort().indices, [[0, 1], [1, 0]]
    yield (x > 2).nonzero(), [[0, 1], [1, 0]]
    yield (torch.Tensor(2, 3).shape, torch.Tensor([1, 2]).dtype == torch.float32), ((2, 3), True)
    yield torch.cat([x, x], axis=1).sum(axis=1, keepdims=True), [[10], [10]]
    yield torch.tensor([1, float("nan"), 3]).sort(descending=True).indices, [1, 2, 0]


@scene
def promotion(torch):
    whole, single = torch.arange(3), torch.ones(3)
    double, half = torch.tensor(2.0, dtype=torch.float64), single.half()
    results = [
        whole * single, whole / 2, whole * 0.5, whole.sqrt(), single * double, whole * double,
        half * whole, half + single.bfloat16(), whole.byte() + 1, whole.byte().sum(),
        (whole > 0) + 1, single * np.float64(2), torch.where(whole > 0, 1.0, 0), 2**whole,
        torch.tensor([1, 2.5]), torch.tensor([np.float64(1)]), torch.full((1,), 7), double * 1j,
        torch.stack([double, single[0]]), whole.clamp(0.5), torch.tensor([single[0], 1]),
    ]  # fmt: skip
    names = """float32 float32 float32 float32 float32 float64 float16 float32 uint8 int64 int64
    float32 float32 int64 float32 float64 int64 complex128 float64 float32 float32"""
    yield [str(x.dtype)[6:] for x in results], names.split()
    torch.set_default_dtype(torch.float64)
    try:
        yield str((whole / 2).dtype), "torch.float64"
    finally:
        torch.set_default_dtype(torch.float32)
    yield (isinstance(whole, torch.LongTensor), single.type()), (True, "torch.FloatTensor")
    yield whole.type(torch.FloatTensor).to("cpu", torch.int32).dtype == torch.int, True
    yield [str((np.sqrt(2) * x).dtype) for x in (single, whole)], ["torch.float32"] * 2
    yield np.stack([whole, whole]).size, 6
    yield torch.finfo(torch.bfloat16).eps, 2**-7


@scene
def indexing(torch):
    x = torch.zeros(2, 5, 8)
    yield x[0, :, [1, 2, 3]].shape, (5, 3)
    yield x[torch.tensor(0), ..., torch.tensor([1, 2])].shape, (5, 2)
    yield x[[0, 1], :, [1, 2]].shape, (2, 5)
    yield x[:, [0], ..., [1]].shape, (2, 1)
    yield x[None, 1, torch.ones(5, 8, dtype=torch.bool)].shape, (1, 40)
    yield (
        (x[[]].shape, x[True].shape, x[np.int64(1), range(2)].shape),
        ((0, 5, 8), (1, 2, 5, 8), (2, 8)),
    )
    x[0, :, [1, 2, 3]] = torch.arange(15.0).view(5, 3)
    yield x[0, 1, :4], [0, 3, 4, 5]
    counts = torch.zeros(3, dtype=torch.long)
    counts[1], counts[2] = 2.7, torch.tensor(-1.5)
    counts[counts > 0] += 1
    yield (counts, [10, 20, 30, 40][counts[1:2]]), ([0, 3, -1], 40)


@scene
def views_and_writes(torch):
    x = torch.zeros(2, 3)
    element, flat, wide = x[0, 1], x.flatten(), x[:1].expand(2, -1)
    copied = x.t().reshape(-1)
    element += 5
    flat[0].add_(1)
    for row in x:
        row[2] = 7
    yield (x, wide, copied), ([[1, 5, 7], [0, 0, 7]], [[1, 5, 7]] * 2, [0] * 6)
    total = same = x.sum()
    same += 1
    yield total, 21
    yield (x.t().is_contiguous(), x.t().stride(), x[1].storage_offset()), (False, (1, 3), 3)
    yield x.contiguous() is x, True
    yield (x.unsqueeze_(0).shape, x[0].t_().shape, x.squeeze_().shape), ((1, 2, 3), (3, 2), (2, 3))
    out = torch.empty(0)
    yield (torch.add(x[0], 1, out=out) is out, out), (True, [2, 6, 8])
    yield torch.zeros(3, 2).fill_diagonal_(1), [[1, 0], [0, 1], [0, 0]]


@scene
def reshaping_in_place_keeps_earlier_views(torch):
    x = torch.arange(6.0).view(2, 3).clone()
    row = x[1]
    x.t_()
    x.mul_(2)
    yield (row, x[2]), ([6, 8, 10], [4, 10])
    array, w = np.zeros(2), torch.ones(2, requires_grad=True)
    torch.from_numpy(array).unsqueeze_(0).add_(1)
    (w * 3).unsqueeze_(1).sum(1).sum().backward()
    yield (array, w.grad), ([1, 1], [3, 3])


@scene
def detach_shares(torch):
    p = torch.ones(2, requires_grad=True)
    seen = p.detach()
    p.detach().mul_(0.5)
    p.data -= 0.25
    yield (p, seen, p.is_leaf), ([0.25] * 2, [0.25] * 2, True)
    y = p * 4
    cut, part = y.detach(), y[1:].detach()
    cut.add_(1)
    y.mul_(2)
    yield (y, cut, part, cut.requires_grad), ([4, 4], [4, 4], [4], False)


@scene
def a_detached_tensor_gains_history(torch):
    w, x = torch.tensor(2.0, requires_grad=True), torch.ones(2, 2)
    cut = x.detach()
    cut[0][1] = w * w
    cut.mul_(3)
    cut.sum().backward()
    yield (w.grad, x, x.requires_grad), (12, [[3, 12], [3, 3]], False)


@scene
def data_is_swapped_and_put_back(torch):
    p = torch.ones(2, requires_grad=True)
    backup = p.data
    p.data = torch.zeros(2)
    yield (p, backup), ([0, 0], [1, 1])
    p.data = backup
    yield p, [1, 1]
    first, row, other = p.data[:1], p[1:], p.detach()
    other.data = torch.zeros(2)
    p.data = p.data * 2
    row.sum().backward()
    yield (p, first, row, other, p.grad), ([2, 2], [1], [1], [0, 0], [0, 1])
    source = torch.zeros(2)
    q = torch.nn.Parameter(source)
    source.fill_(3)
    p.data = q.data
    p.data.add_(1)
    yield (
        (p, q, source, backup, p.data_ptr() == q.data_ptr()),
        ([4, 4], [4, 4], [4, 4], [1, 1], True),
    )
    yield type(torch.nn.Parameter(torch.ones(1))) is torch.nn.Parameter, True
    yield [type(x) == torch.Tensor for x in (source, source[0], q, 1)], [1, 1, 0, 0]  # noqa: E721


@scene
def numpy_shares(torch):
    array = np.zeros(3, np.float32)
    x = torch.from_numpy(array)
    kept, tail = x.clone(), x[1:]
    array[1] = 1
    x[2] = 2
    tail.mul_(3)
    yield (x, array, kept), ([0, 3, 6], [0, 3, 6], [0, 0, 0])
    p = torch.ones(2, requires_grad=True)
    seen = p.detach().numpy()
    seen[0] = 5
    with torch.no_grad():
        p *= 2
    yield (p, seen, copy.deepcopy(p)), ([10, 2],) * 3
    result = (p * 2).detach().numpy()
    result -= 1
    yield (result, p.sum().detach().numpy()), ([19, 3], 12)
    large = np.zeros((300, 300))
    table = torch.as_tensor(large).view(300, 30, 10)
    row, rows = table[7], table[[7, 8]]
    large[7] = 1
    row[0, 0] = 4
    yield (row.sum(), rows.sum(), table.sum(), large[7, 0], len(table)), (303, 0, 303, 4, 300)
    yield torch.ones(1).view(torch.int32), [0x3F800000]


@scene
def parts_and_leaves_share(torch):
    flat = torch.zeros(6)
    p, q = torch.nn.Parameter(flat[:4].view(2, 2).t()), torch.zeros(3, requires_grad=True)
    q.data = flat[3:]
    flat += torch.arange(6)
    p.data.mul_(10)
    yield (p, q, flat), ([[0, 20], [10, 30]], [30, 4, 5], [0, 10, 20, 30, 4, 5])
    q.detach().numpy()[1] = 7
    del flat
    yield q, [30, 7, 5]
    start = torch.ones(2)
    x = start.detach().requires_grad_()
    x.data.add_(1)
    copy.copy(start).add_(1)
    torch.Tensor(start).add_(1)
    np.asarray(start)[0] += 1
    np.from_dlpack(start, copy=True)[1] = 0
    yield (start, x), ([5, 4], [5, 4])
    layer = torch.nn.Linear(2, 1)
    layer.weight = torch.nn.Parameter(start[None])
    layer.double().weight.data.zero_()
    yield (start, str(start.dtype)), ([5, 4], "torch.float32")
    z = torch.tensor([1 + 2j])
    z.conj().add_(1j)
    yield z, [1 + 1j]


@scene
def a_gradient_accumulates_in_place(torch):
    w, flat = torch.ones(2, requires_grad=True), torch.zeros(3)
    w.grad = kept = flat[1:]
    (w * 2).sum().backward()
    (w * 3).sum().backward(inputs=[w])
    yield (w.grad is kept, flat), (True, [0, 5, 5])


@scene
def writes_keep_the_history(torch):
    w = torch.tensor([1.0, -2.0, 3.0], requires_grad=True)
    y = w * 1
    with torch.no_grad():
        y.clamp_(min=-1)
        y[0] = 5
        y[2:] *= 2
    yield torch.autograd.grad((y * y).sum(), w), [[10, -2, 12]]
    yield torch.autograd.grad((w * 1).zero_().sum(), w), [[0, 0, 0]]


@scene
def zero_derivatives(torch):
    x = torch.tensor(1.5, requires_grad=True)
    (x**0).backward()
    yield (x.grad, torch.autograd.grad(x.floor(), x)), (0, [0])
    y = x**2
    for expected in (3, 2, 0):
        (y,) = torch.autograd.grad(y, x, create_graph=True)
        yield y, expected


@scene
def numbers_and_lists_as_operands(torch):
    small, two = torch.tensor([2.0**-14]).half(), torch.tensor(2)
    yield (small * 2.0**17, small / 2.0**-17, small * torch.tensor(2.0**17)), ([8],) * 3
    yield (two.byte() * -1, two.byte() == 258), (254, True)
    yield ([0] * two, two == [2], np.float64(0.1) in torch.tensor([0.1])), ([0, 0], False, True)
    yield torch.tensor([[torch.ones(1), torch.zeros(1, 1)]]), [[1, 0]]
    yield torch.ones(2, 3).max(dim=torch.tensor(1)).values, [1, 1]
    yield [hasattr(two, name) for name in ("astype", "copy", "fill")], [False] * 3
    out = torch.empty(0, dtype=torch.float64)
    yield torch.linspace(0, 0.1, 2, out=out), [0, 0.1]
    yield torch.ones(1, out=out.long()[:1]), [1]


@scene
def hooks(torch):
    x, seen = torch.tensor([1.0, 2.0], requires_grad=True), []
    y = x * 2
    first = y.sum()
    y.register_hook(lambda g: seen.append(g.size(0)))
    y.register_hook(lambda g: g * 10)
    y.retain_grad()
    handle = x.register_hook(lambda g: g.clamp(max=100))
    (first + (y * y).sum()).backward()
    yield (seen, y.grad, x.grad), ([2], [50, 90], [100, 100])
    x.requires_grad_(False).requires_grad_(True)
    yield torch.autograd.grad((x * 500).sum(), x), [[100, 100]]
    handle.remove()
    (x * 500).sum().backward(inputs=[x])
    yield (x.grad, x.grad_fn, y.grad_fn is None), ([600, 600], None, False)


def cube(torch):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            square = x * x
            ctx.save_for_backward(x)
            ctx.factor, ctx.rows, ctx.sign = factor, x.size(), (square >= 0).float()
            return square * x, x.argmax(), "text"

        @staticmethod
        def backward(ctx, g, *_):
            (x,) = ctx.saved_tensors
            return g.view(ctx.rows) * ctx.factor * x * x * ctx.sign, None

    return Cube


@scene
def functions(torch):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    y, where, text = cube(torch).apply(x, 5.0)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    yield (y, where, text, slope), ([1, 8], 1, "text", [5, 20])
    yield torch.autograd.grad(slope.sum(), x), [[10, 20]]

    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return torch.from_numpy(np.exp(x.detach().numpy()))

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output)

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0]

    z = x.detach().double().requires_grad_()
    yield (
        (torch.autograd.gradcheck(Exp.apply, z), torch.autograd.gradgradcheck(Exp.apply, z)),
        (1, 1),
    )

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, g):
            return 7 * g

    y = x * 1
    yield (Double.apply(y) is y, y, torch.autograd.grad(y.sum(), x)), (True, [2, 4], [[7, 7]])


@scene
def what_a_function_saves(torch):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(x, scale, extra=1):
            return x * scale.add_(extra)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[1])
            ctx.passes = inputs[2]

        @staticmethod
        def backward(ctx, g):
            ctx.passes += 1
            return g * ctx.saved_tensors[0] * ctx.passes, None, None

    x = torch.ones((), requires_grad=True)
    y = Scale.apply(x, scale=torch.tensor(4.0))
    yield [torch.autograd.grad(y, x, retain_graph=True) for _ in range(2)], [[10], [15]]


@scene
def derivatives(torch):
    functional, func = torch.autograd.functional, torch.func
    x, v = torch.tensor([1.0, 2.0]), torch.tensor([1.0, 0.0])

    def f(x):
        return (x**3).sum() + x.var()

    hessian = [[7, -1], [-1, 13]]
    yield (functional.hessian(f, x), func.hessian(f)(x)), (hessian, hessian)
    yield (functional.hvp(f, x, v), functional.vhp(f, x, v)), [[9.5, [7, -1]]] * 2
    yield (functional.jvp(f, x, v), func.jvp(f, (x,), (v,))), [[9.5, 2]] * 2
    yield (functional.vjp(f, x)[1], func.grad_and_value(f)(x)), ([2, 13], [[2, 13], 9.5])
    yield (
        functional.jacobian(lambda a, b: a * b.sum(), (x, v)),
        [[[1, 0], [0, 1]], [[1, 1], [2, 2]]],
    )
    yield func.jacrev(lambda x: x.flip(0))(x).size(1), 2
    rows = torch.stack([x, v, x])
    yield torch.vmap(func.grad(f), out_dims=1, chunk_size=2)(rows), [[2, 4, 2], [13, -1, 13]]
    yield func.vmap(lambda r, k: r.max(0).values * k.sum())(rows, k=x), [6, 3, 6]


@scene
def modes_and_generators(torch):
    x = torch.ones(1, requires_grad=True)
    with torch.inference_mode():
        yield (x * 2).requires_grad, False
    with torch.set_grad_enabled(False):
        yield torch.is_grad_enabled(), False
    yield (
        (torch.set_grad_enabled(False)(lambda: x * 2)().requires_grad, (x * 2).requires_grad),
        (0, 1),
    )
    own = torch.Generator().manual_seed(3)
    state = own.get_state()
    first = torch.randn(2, 3, generator=own)
    yield torch.equal(first, torch.randn((2, 3), generator=own.set_state(state))), True
    torch.manual_seed(5)
    with torch.random.fork_rng(devices=[]):
        first = torch.rand(3)
    yield (torch.equal(first, torch.rand(3)), torch.initial_seed()), (True, 5)
    draws = [
        (torch.empty(4000).uniform_(1, 3), 2), (torch.normal(torch.ones(4000), 0.5), 1),
        (torch.empty(4000).exponential_(2), 0.5), (torch.empty(4000).geometric_(0.5), 2),
        (torch.randint(2, 5, (4000,)), 3), (torch.empty(4000).random_(3), 1),
        (torch.empty(4000).bernoulli_(0.3), 0.3), (torch.poisson(torch.full((4000,), 2.0)), 2),
        (torch.empty(4000).log_normal_(0, 0.5), 1.133), (torch.empty(4000).cauchy_(1).gt(2), 0.25),
        (torch.randn(4000, dtype=torch.cfloat).abs() ** 2, 1),
    ]  # fmt: skip
    yield [abs(x.float().mean().item() / mean - 1) < 0.1 for x, mean in draws], [True] * len(draws)


@scene
def copies(torch):
    x = torch.tensor([[1.0, 2.0]], requires_grad=True)
    x.sum().backward()
    for other in (copy.deepcopy(x), copy.copy(x), pickle.loads(pickle.dumps(x))):
        yield (other.size(1), other.requires_grad), (2, True)
    yield (
        (x.grad.size(1), copy.deepcopy(x).grad.size(1), copy.deepcopy(x.data[0]).size(0)),
        (2, 2, 2),
    )
    things = (torch.float32, x.shape, x.device, torch.channels_last)
    yield copy.deepcopy(things) == things, True
    yield pickle.loads(pickle.dumps(x.detach().max(1))).indices, [1]


@scene
def text(torch):
    yield (
        repr(torch.tensor([[1.5, -2], [3, 4]])),
        "tensor([[ 1.5000, -2.0000],\n        [ 3.0000,  4.0000]])",
    )
    yield str(torch.ones(2, requires_grad=True)), "tensor([1., 1.], requires_grad=True)"
    yield (
        str(torch.tensor([1e-5, 1.0]).double()),
        "tensor([1.0000e-05, 1.0000e+00], dtype=torch.float64)",
    )
    yield str(torch.arange(2000)), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"
    yield str(torch.zeros(0, 2).long()), "tensor([], size=(0, 2), dtype=torch.int64)"
    yield str(torch.tensor([True, False])), "tensor([ True, False])"
    yield str(torch.tensor([1 + 2j, 0.5])), "tensor([1.0000+2.j, 0.5000+0.j])"
    yield str(torch.full((10,), 0.5)).split("\n")[1], "        0.5000])"
    yield (
        (str(torch.tensor(3)), f"{torch.tensor(0.25):.1f} {torch.tensor(2)}"),
        ("tensor(3)", "0.2 2"),
    )
    yield (
        (str(torch.ones(2).shape), repr(torch.ones(1).device)),
        ("torch.Size([2])", "device(type='cpu')"),
    )


@scene
def spellings_of_published_programs(torch):
    yield torch.tensor(collections.deque([1.0, 2.0])).dtype, torch.float32
    xs, ys = [torch.ones(2), torch.zeros(1)], [torch.full((2,), 3.0), torch.ones(1)]
    torch._foreach_lerp_(xs, ys, 0.5)
    torch._foreach_addcmul_(xs, ys, ys, [1.0, 2.0])
    yield torch._foreach_mul(xs, 2), [[22, 22], [5]]
    yield torch._foreach_norm(ys, 1), [6, 1]
    a = torch.tensor([[1.0, 2], [2, 8], [4, 0]])
    p, lower, upper = torch.lu_unpack(*torch.linalg.lu_factor(a))
    yield p @ lower @ upper, a
    with torch.autograd.profiler.record_function("label"), warnings.catch_warnings(action="ignore"):
        yield torch.ones(1, 1).addmm_(3, -2, a[:1], a[:1].T), [[-7]]


@scene
def state_that_programs_set_by_hand(torch):
    model = torch.nn.Linear(1, 1, bias=False)
    model.register_buffer("fixed", torch.nn.Parameter(torch.ones(1)))
    model.weight.detach().numpy().copy()  # it shares its numbers for a moment
    twin = copy.deepcopy(model).double()
    twin.load_state_dict({key: torch.zeros_like(x) for key, x in model.state_dict().items()})
    yield [name for name, _ in twin.named_parameters()], ["weight"]
    yield [model.fixed, twin.fixed, twin.fixed.dtype], [[1], [0], torch.float64]
    optimizer = torch.optim.SGD(twin.parameters(), 1.0, momentum=0.5, dampening=0.75)
    optimizer.state[twin.weight]["momentum_buffer"] = torch.ones_like(twin.weight)
    twin.weight.sum().backward()
    optimizer.step()
    yield twin.weight, [[-0.75]]
    yield torch.utils.data.default_collate([1, 2.5]).dtype, torch.float32

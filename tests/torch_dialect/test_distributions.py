"""`torch.distributions`: against PyTorch, against their own densities, and compiled."""

import importlib
import itertools
import math

import numpy as np
import pytest
from torch_dialect.distribution_cases import CASES, Parameters

import pullback as pb
import pullback.torch as ours

D = ours.distributions
every_case = pytest.mark.parametrize("name", CASES)
TRAITS = ("batch_shape", "event_shape", "has_rsample", "has_enumerate_support")
MOMENTS = ("mean", "mode", "variance", "stddev")


def made(torch, name, dtype="float64", seed=0):
    parameters = Parameters(torch, dtype, seed)
    return CASES[name](torch.distributions, parameters), parameters.leaves


def numbers(x):
    return np.array(x.detach().numpy())


def gradients(torch, y, leaves):
    if not y.requires_grad:
        return [np.zeros(x.shape) for x in leaves]
    seed = torch.tensor(np.random.default_rng(1).normal(size=y.shape), dtype=y.dtype)
    found = torch.autograd.grad(y, leaves, seed, allow_unused=True, retain_graph=True)
    return [np.zeros(x.shape) if g is None else numbers(g) for x, g in zip(leaves, found)]


def assert_alike(what, wanted, their_leaves, got, my_leaves, tolerance):
    import torch

    assert isinstance(got, ours.Tensor), what
    assert (str(got.dtype), got.shape) == (str(wanted.dtype), wanted.shape), what
    np.testing.assert_allclose(numbers(got), numbers(wanted), tolerance, tolerance, err_msg=what)
    if np.isfinite(numbers(wanted)).all():
        for a, b in zip(gradients(ours, got, my_leaves), gradients(torch, wanted, their_leaves)):
            known = np.isfinite(b)
            np.testing.assert_allclose(a[known], b[known], tolerance, tolerance, err_msg=what)


@pytest.mark.peers
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("float32", 1e-3)])
@every_case
def test_values_dtypes_and_gradients_are_pytorchs(name, dtype, tolerance):
    import torch

    (theirs, their_leaves), (mine, my_leaves) = (made(x, name, dtype) for x in (torch, ours))
    torch.manual_seed(0)
    drawn = numbers(theirs.sample((4,)))
    shares = np.linspace(0.05, 0.9, drawn.size, dtype=dtype).reshape(drawn.shape)
    calls = {
        **{
            what: lambda d, t, what=what: getattr(d, what) for what in (*MOMENTS, "probs", "logits")
        },
        "log_prob": lambda d, t: d.log_prob(t.tensor(drawn)),
        "cdf": lambda d, t: d.cdf(t.tensor(drawn)),
        "icdf": lambda d, t: d.icdf(t.tensor(shares)),
        "entropy": lambda d, t: d.entropy(),
        "support": lambda d, t: d.support.check(t.tensor(drawn) - 1),
        "events": lambda d, t: d.enumerate_support(),
        "expanded": lambda d, t: d.expand((4, *d.batch_shape)).log_prob(t.tensor(drawn[0])),
        "zeros": lambda d, t: t.zeros_like(d.expand((2, *d.batch_shape)).sample((5, 1))),
    }
    assert [getattr(mine, x) for x in TRAITS] == [getattr(theirs, x) for x in TRAITS]
    for what, call in calls.items():
        try:
            wanted = call(theirs, torch)
            gradients(torch, wanted, their_leaves)
        except (NotImplementedError, AttributeError):
            continue
        assert_alike(what, wanted, their_leaves, call(mine, ours), my_leaves, tolerance)


@pytest.mark.peers
def test_every_divergence_is_pytorchs():
    import torch

    theirs, mine = (
        [{name: made(x, name, seed=i) for name in CASES} for i in (0, 1)] for x in (torch, ours)
    )
    count = 0
    for a, b in itertools.product(CASES, CASES):
        (p, first), (q, second) = mine[0][a], mine[1][b]
        (their_p, their_first), (their_q, their_second) = theirs[0][a], theirs[1][b]
        try:
            got = D.kl_divergence(p, q)
            wanted = torch.distributions.kl_divergence(their_p, their_q)
        except (NotImplementedError, ValueError, IndexError):
            continue
        assert_alike(f"{a}, {b}", wanted, their_first + their_second, got, first + second, 1e-7)
        count += 1
    assert count > 50


@every_case
def test_draws_follow_the_density(name):
    """The score has mean 0, and the draws have the stated mean and variance."""
    ours.manual_seed(0)
    (d, leaves), count = made(ours, name), 3000
    x = d.sample((count,))
    assert x.shape == (count, *d.batch_shape, *d.event_shape) and not x.requires_grad
    if name != "Uniform" and name not in ("falling", "squashed"):  # whose supports move
        scores = [gradients(ours, d.log_prob(part).mean(0), leaves) for part in x.chunk(10)]
        for parts in map(np.array, zip(*scores)):
            assert np.all(abs(parts.mean(0)) <= 2.5 * parts.std(0) + 1e-9)
    try:
        mean, variance = numbers(d.mean), numbers(d.variance)
    except NotImplementedError:
        return
    if np.isfinite(variance).all():
        assert np.all(abs(numbers(x).mean(0) - mean) < 4.5 * np.sqrt(variance / count))
        np.testing.assert_allclose(numbers(x).var(0), variance, rtol=0.3)


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Beta", "Dirichlet", "MultivariateNormal"])
def test_the_gradient_of_draws_averages_to_that_of_the_moments(name):
    ours.manual_seed(0)
    d, leaves = made(ours, name)
    estimate = gradients(ours, (d.rsample((8000,)) ** 2).mean(0), leaves)
    for got, wanted in zip(estimate, gradients(ours, d.variance + d.mean**2, leaves)):
        np.testing.assert_allclose(got, wanted, atol=0.1 * abs(wanted).max())


def test_what_has_no_probability_is_never_drawn_and_costs_no_entropy():
    logits = ours.tensor([0.0, -math.inf, 0.0], requires_grad=True)
    for d in (D.Categorical(logits=logits), D.Categorical(ours.tensor([2.0, 0.0, 2.0]))):
        assert set(d.sample((500,)).tolist()) == {0, 2}
        assert d.entropy().item() == pytest.approx(math.log(2))
    D.Categorical(logits=logits).entropy().backward()
    np.testing.assert_allclose(numbers(logits.grad), 0, atol=1e-6)
    sure = D.Bernoulli(logits=ours.tensor([math.inf, -math.inf]))
    assert sure.log_prob(ours.ones(2)).tolist() == [0, -math.inf]


def test_validation_can_be_turned_off():
    for bad in (
        lambda **flag: D.Normal(0.0, -1.0, **flag),
        lambda **flag: D.Uniform(2.0, 1.0, **flag),
        lambda **flag: D.Categorical(logits=ours.tensor([math.nan, 0]), **flag),
        lambda **flag: D.Exponential(1.0, **flag).log_prob(ours.tensor(-1.0)),
        lambda **flag: D.Poisson(1.0, **flag).log_prob(ours.tensor(0.5)),
    ):
        with pytest.raises(ValueError, match="outside"):
            bad()
        bad(validate_args=False)
    with pytest.raises(ValueError, match="does not fit"):
        D.Dirichlet(ours.ones(3)).log_prob(ours.ones(2) / 2)
    with pytest.raises(ValueError, match="either probs or logits"):
        D.Bernoulli()


def test_a_compiled_step_draws_and_checks_as_an_eager_one_does():
    prior = D.Categorical(logits=ours.tensor([0.0, 1.0, 2.0]))

    def step(x):
        policy, noise = D.Categorical(logits=x), D.Normal(x, x + 1)
        action, z = policy.sample(), noise.rsample()
        return action, policy.log_prob(action) + D.kl_divergence(policy, prior), noise.log_prob(z)

    x, results = ours.tensor([[0.1, 0.5, 0.9]] * 4), []
    for f in (compiled := pb.jit(step), step):
        ours.manual_seed(3)
        results.append([numbers(y) for _ in range(3) for y in f(x)])
    for got, wanted in zip(*results):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)
    with pytest.raises(ValueError, match="parameter scale of Normal"):
        compiled(x - 5)


def test_a_compiled_function_follows_a_distribution_from_outside():
    prior = D.Independent(D.Normal(ours.zeros(1), 1.0), 1)
    density = pb.jit(lambda x: prior.log_prob(x).exp() * math.sqrt(2 * math.pi))
    for loc in (0.0, 1.0, 2.0):
        prior.base_dist.loc = ours.full((1,), loc)
        assert density(ours.zeros(1)).item() == pytest.approx(math.exp(-loc * loc / 2))


def test_a_subclass_with_a_cached_transform_keeps_its_density_where_tanh_saturates():
    class Squashed(D.transformed_distribution.TransformedDistribution):
        def __init__(self, loc):
            super().__init__(D.Normal(loc, 1.0), [D.TanhTransform(cache_size=1)])

    d = Squashed(ours.tensor([30.0]))
    action = d.rsample()
    assert action.item() == 1 and 40 < d.log_prob(action).item() < 80
    with pytest.raises(NotImplementedError, match="its own expand"):
        d.expand((2, 1))


def test_each_class_has_its_module_and_what_is_absent_says_so():
    assert importlib.import_module("pullback.torch.distributions.normal").Normal is D.Normal
    assert D.multivariate_normal.MultivariateNormal is D.MultivariateNormal
    with pytest.raises(NotImplementedError, match=r"distributions\.Wishart is not supported"):
        _ = D.Wishart
    with pytest.raises(NotImplementedError, match="Normal and Poisson"):
        D.kl_divergence(D.Normal(0, 1), D.Poisson(1))

import copy
import pickle

import numpy as np
import pytest

import pullback as pb
from pullback import nn


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.second = nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2)
        self.second.weight = self.first.weight
        self.scale = nn.Parameter(15)
        self.register_buffer("scratch", np.zeros(2), persistent=False)

    def forward(self, x):
        return self.scale * self.second(self.norm(self.first(x)))


X = np.array([[1.0, 2.0], [-1.0, 0.5], [3.0, 0.0]])


def numbers(model):
    return {name: value.tolist() for name, value in model.state_dict().items()}


def test_a_shared_parameter_is_listed_once_and_saved_under_both_names():
    model = Tied()
    names = ["scale", "first.weight", "first.bias", "norm.weight", "norm.bias", "second.bias"]
    assert [name for name, _ in model.named_parameters()] == names
    statistics = {"norm.running_mean", "norm.running_var", "norm.num_batches_tracked"}
    assert set(model.state_dict()) == {*names, *statistics, "second.weight"}
    assert {name for name, _ in model.named_buffers()} == {*statistics, "scratch"}
    assert model.get_parameter("second.weight") is model.first.weight
    assert (model.scale.dtype, model.scale.item()) == (np.float64, 15.0)


def test_modes_reach_every_descendant():
    model = nn.Sequential(nn.ModuleDict({"inner": nn.ModuleList([Tied()])}))
    assert [m.training for m in model.eval().modules()] == [False] * 7
    assert all(m.training for m in model.train().modules())


def test_a_forgotten_super_call_works():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(1, 1)
            self.register_buffer("count", 0)

    assert list(Forgetful().eval().state_dict()) == ["count", "layer.weight", "layer.bias"]
    assert not list(nn.Module().buffers())


@pytest.mark.parametrize(
    "hide",
    [lambda m: [m], lambda m: {"a": [m]}, lambda m: (m.weight,)],
    ids=["list", "dict", "tuple"],
)
def test_a_plain_container_cannot_hide_parameters(hide):
    model, layer = nn.Sequential(nn.ReLU()), nn.Linear(1, 1)
    model[0].layers = hide(layer)
    with pytest.raises(TypeError, match=r"'0.layers' is a plain .* nn.Module(List|Dict)"):
        model.parameters()
    model.append(layer)
    assert list(model.state_dict()) == ["1.weight", "1.bias"]


def test_a_parameter_cannot_be_replaced_by_a_plain_tensor():
    layer = nn.Linear(1, 1)
    with pytest.raises(TypeError, match="would not be trained"):
        layer.weight = layer.weight * 2


def test_a_state_dict_is_a_snapshot_and_loads_into_the_same_handles():
    model = Tied()
    saved, before, handles = model.state_dict(), numbers(model), list(model.parameters())
    model(X)
    model.scale.data += 1
    assert numbers(model) != before
    model.load_state_dict(saved)
    assert numbers(model) == before
    assert all(
        a is b and a.requires_grad and a.is_leaf for a, b in zip(model.parameters(), handles)
    )


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda s: s.pop("second.bias"), RuntimeError, "Missing keys: 'second.bias'"),
        (lambda s: s.update(extra=1), RuntimeError, "Unexpected keys: 'extra'"),
        (
            lambda s: s.update({"second.bias": [1.0]}),
            pb.ShapeError,
            r"'second.bias' has shape \(1,",
        ),
        (lambda s: s.update({"second.bias": "text"}), TypeError, "'second.bias' is not an array"),
    ],
)
def test_a_bad_state_changes_nothing(damage, error, message):
    model, state = Tied(), Tied().state_dict()
    before = numbers(model)
    damage(state)
    with pytest.raises(error, match=message):
        model.load_state_dict(state)
    assert numbers(model) == before


def test_a_lenient_load_reports_and_casts():
    layer = nn.Linear(1, 1)
    assert layer.load_state_dict({"bias": [2], "other": 1}, strict=False) == (["weight"], ["other"])
    assert (layer.bias.tolist(), layer.bias.dtype) == ([2.0], np.float32)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_independent_and_keeps_its_ties(duplicate):
    model = nn.Sequential(Tied(), nn.Dropout(0.0), nn.Unflatten(1, (1, 2)), nn.MaxPool1d(2))
    twin, before = duplicate(model), numbers(model)
    twin(X).sum().backward()
    twin[0].scale.data += 1
    assert twin[0].first.weight is twin[0].second.weight
    assert numbers(model) == before
    assert [p.grad is None for p in (model[0].scale, twin[0].scale)] == [True, False]


def test_casting_keeps_handles_gradients_and_integers():
    model = Tied().float()
    weight = model.first.weight
    assert model(X).dtype == np.float32
    model(X).sum().backward()
    assert model.to("cpu").double().first.weight is weight
    assert (weight.dtype, weight.grad.dtype, model(X).dtype) == (np.float64,) * 3
    assert model.norm.num_batches_tracked.dtype == np.int64
    with pytest.raises(ValueError, match="cuda"):
        model.to("cuda")


def test_freezing_and_clearing():
    model = nn.Sequential(nn.Linear(2, 2).requires_grad_(False), nn.Linear(2, 1))
    model(X).sum().backward()
    assert [p.grad is None for p in model.parameters()] == [True, True, False, False]
    model.zero_grad(set_to_none=False)
    assert model[1].bias.grad.tolist() == [0.0]
    model.zero_grad()
    assert model[1].bias.grad is None


def test_hooks():
    layer = nn.ReLU()
    layer.register_forward_pre_hook(lambda module, args: -args[0])
    with layer.register_forward_hook(lambda module, args, result: result + 10):
        assert layer(-2.0).item() == 12
    assert layer(-2.0).item() == 2


def test_lists_of_modules():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Linear(1, 1)
    model = nn.Sequential(a, c, a)
    assert (len(model), list(model.children()), model[-2]) == (3, [a, c], c)
    assert list(model[1:].state_dict()) == ["1.weight", "1.bias"]
    model.insert(0, b)
    model[1] = b
    assert model.pop() is a
    assert list(model + nn.Sequential(a)) == [b, b, c, a]
    assert list(model.state_dict()) == ["2.weight", "2.bias"]
    with pytest.raises(TypeError, match="holds Modules"):
        model.append(pb.tanh)
    with pytest.raises(IndexError):
        model[3]


def test_containers_of_parameters():
    model = nn.ModuleDict({"a": nn.ParameterList([1.0, 2.0]), "b": nn.ParameterDict({"w": 3.0})})
    assert numbers(model) == {"a.0": 1, "a.1": 2, "b.w": 3}
    assert "a" in model and list(model["b"]) == ["w"]
    with pytest.raises(KeyError, match="already has"):
        model["keys"] = nn.ReLU()


def test_printing_shows_the_tree():
    model = nn.Sequential(nn.Linear(2, 3, bias=False), nn.Sequential(nn.LeakyReLU(0.2)))
    assert str(model).splitlines() == [
        "Sequential(",
        "  (0): Linear(in_features=2, out_features=3, bias=False)",
        "  (1): Sequential(",
        "    (0): LeakyReLU(negative_slope=0.2)",
        "  )",
        ")",
    ]


def test_parameters_go_to_a_vector_and_back():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters([1, 2, 3], layer.parameters())
    assert numbers(layer) == {"weight": [[1, 2]], "bias": [3]}
    with pytest.raises(pb.ShapeError):
        nn.utils.vector_to_parameters([0, 0], layer.parameters())
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == [1, 2, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, pb.jit])
def test_writes_into_a_state_dict_reach_the_module(wrap):
    average, model = nn.Linear(1, 2), nn.Linear(1, 2)
    average.state_dict()["bias"].zero_()
    model.state_dict()["bias"][:] = 8

    @wrap
    def blend():
        for old, new in zip(average.state_dict().values(), model.state_dict().values()):
            old *= 0.5
            old.add_(new, alpha=0.5)

    blend(), blend()
    assert (average.bias.tolist(), average.bias.is_leaf) == ([6, 6], True)


def test_a_write_into_an_old_state_dict_is_refused_and_a_copy_is_free():
    model = nn.Linear(1, 1)
    nn.init.ones_(model.bias)
    state = model.state_dict()
    copy.deepcopy(state)["bias"].zero_()
    with pytest.raises(pb.CaptureError, match="clone"):
        pb.jit(lambda: state["bias"].zero_())()
    with pytest.raises(pb.CaptureError, match="clone"):
        pb.jit(lambda given: given["bias"].zero_())(state)
    model.bias.data += 1
    with pytest.raises(ValueError, match="has changed"):
        state["bias"].zero_()
    assert (state["bias"].item(), model.bias.item()) == (1, 2)


def test_a_tied_weight_takes_a_write_under_each_of_its_names():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)
    for value in nn.Sequential(layer, layer).state_dict().values():
        value.mul_(2)
    assert layer.weight.item() == 4

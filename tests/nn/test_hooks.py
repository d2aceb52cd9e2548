"""Hooks around `forward`, gradients, saving and loading; and lazy layers, which use one."""

import copy

import numpy as np
import pytest

import pullback as pb
from pullback import nn, optim


class Product(nn.Module):
    def forward(self, a, b, scale=1.0):
        return scale * a * b, a + 1


def test_forward_hooks_run_in_order_and_may_see_keywords():
    layer, seen = Product(), []
    layer.register_forward_pre_hook(lambda m, args, kwargs: (args, {"scale": 10}), with_kwargs=True)
    layer.register_forward_hook(lambda m, args, kwargs, out: seen.append(kwargs), with_kwargs=True)
    layer.register_forward_hook(
        lambda m, args, out: seen.append(out), prepend=True, always_call=True
    )
    assert layer(2, 3) == (60, 3)
    with pytest.raises(TypeError):
        layer(2, None)
    assert seen == [(60, 3), {"scale": 10}, None]


def test_an_attribute_of_the_users_is_no_hook():
    model = nn.Sequential(nn.Identity())
    model._hooks = [model[0].register_forward_hook(lambda m, args, out: out + 1)]
    assert model(1) == 2


def test_a_backward_hook_sees_the_gradients_of_inputs_and_results():
    layer, seen = Product(), []
    layer.register_full_backward_pre_hook(lambda m, grads: (2 * grads[0], grads[1]))
    layer.register_full_backward_hook(lambda m, *grads: seen.append(pb.tree_map(float, grads)))
    a = pb.Tensor(3.0, requires_grad=True)
    (5 * layer(a, 4.0)[0]).backward()
    assert seen == [((40, None), (10, None))]
    assert a.grad.item() == 40


def test_a_backward_hook_runs_where_only_parameters_need_gradients():
    layer, seen = nn.Linear(1, 1), []
    layer.register_full_backward_hook(lambda m, inputs, outputs: seen.append((inputs, outputs)))
    (3 * layer(np.ones(1))).sum().backward()
    assert pb.tree_map(lambda x: x.item(), seen) == [((None,), (3,))]


def tripling():
    layer = nn.Tanh()
    layer.register_full_backward_hook(lambda m, inputs, outputs: (3 * inputs[0],))
    return layer


@pytest.mark.parametrize(
    "slope",
    [
        lambda f: pb.grad(f),
        lambda f: pb.jit(pb.grad(f)),
        lambda f: lambda x: pb.vmap(pb.grad(f))(np.array([x]))[0],
        lambda f: pb.grad(lambda x: pb.vmap(f)(x[None])[0]),
        lambda f: pb.grad(pb.checkpoint(f)),
    ],
    ids=["eager", "inside jit", "inside vmap", "outside vmap", "checkpoint"],
)
def test_a_changed_gradient_holds_under_every_transform(slope):
    gradient = slope(tripling())
    for x in (0.5, 1.0, 1.5, 2.0):
        assert gradient(np.array(x)).item() == pytest.approx(3 / np.cosh(x) ** 2)


def test_a_backward_pass_from_outside_compiled_code_is_refused():
    with pytest.raises(pb.CaptureError, match="hook"):
        pb.grad(pb.jit(tripling()))(np.array(0.5))


def test_compiled_code_follows_hooks_that_come_and_go():
    class Model(nn.Module):
        def forward(self, x):
            return x * x

    model = Model()
    slope = pb.jit(pb.grad(lambda x: model(x)))
    assert slope(1.0) == 2
    for factor in (3, 5):
        with model.register_full_backward_hook(lambda m, grads, _, k=factor: (k * grads[0],)):
            assert slope(1.0) == 2 * factor
    assert slope(1.0) == 2


class Counting(nn.Linear):
    count = 0

    def get_extra_state(self):
        return {"count": self.count}

    def set_extra_state(self, state):
        self.count = state["count"]


def test_extra_state_and_hooks_take_part_in_saving_and_loading():
    source, target = (nn.Sequential(Counting(1, 1)) for _ in range(2))
    source[0].count = 7

    def rename(old, new):
        return lambda m, state, prefix, *_: state.update({prefix + new: state.pop(prefix + old)})

    source[0].register_state_dict_post_hook(rename("bias", "b"))
    target[0].register_load_state_dict_pre_hook(rename("b", "bias"))
    state = source.state_dict()
    target.load_state_dict(state)
    assert list(state) == ["0.weight", "0._extra_state", "0.b"]
    assert (target[0].count, target[0].bias.item()) == (7, source[0].bias.item())


def test_assigning_takes_the_states_dtype_and_a_failure_changes_nothing():
    model, state = nn.BatchNorm1d(2), nn.BatchNorm1d(2).half().state_dict()
    model.bias.requires_grad, weight = False, model.weight
    with pytest.raises(RuntimeError, match="Unexpected"):
        model.load_state_dict({**state, "other": 1}, assign=True)
    assert model.weight is weight and model.running_var.dtype == np.float32
    model.load_state_dict(state, assign=True)
    assert [x.dtype for x in (model.weight, model.running_var)] == [np.float16] * 2
    assert [p.requires_grad for p in model.parameters()] == [True, False]


def test_a_buffer_is_known_by_its_type():
    model = nn.Module()
    model.kept, model.scratch = nn.Buffer([1.0]), nn.Buffer([2.0], persistent=False)
    model.kept = model.kept + 1
    assert (len(list(model.buffers())), list(model.state_dict())) == (2, ["kept"])


def test_printing_spells_out_terminal_escapes():
    name = "a\x1b[31m\nb"
    text = repr(nn.ModuleDict({name: nn.ParameterDict({name: 1.0})}))
    assert "\x1b" not in text and text.count(r"(a\x1b[31m\nb)") == 2


def lazy():
    return nn.Sequential(
        nn.LazyConv1d(4, 2, groups=2),
        nn.LazyBatchNorm1d(),
        nn.LazyConvTranspose1d(2, 2, groups=2),
        nn.LazyInstanceNorm1d(),
        nn.LazyLinear(3),
    )


def test_lazy_layers_take_their_shapes_from_input_or_from_a_state():
    model, x = lazy(), np.sin(np.arange(60.0)).reshape(2, 6, 5)
    optimizer, loaded = optim.SGD(model.parameters(), lr=0.1), copy.deepcopy(model)
    with pytest.raises(pb.CaptureError, match="once before"):
        pb.jit(model)(x)
    model(x).sum().backward()
    assert [type(layer).__name__ for layer in model[::2]] == ["Conv1d", "ConvTranspose1d", "Linear"]
    assert [layer.weight.shape for layer in model] == [(4, 3, 2), (4,), (4, 1, 2), (2,), (3, 5)]
    assert model[1].weight.tolist() == [1] * 4 and model[0].weight.any()
    before = model[4].bias.numpy()
    optimizer.step()
    np.testing.assert_allclose(model[4].bias.numpy(), before - 0.4, rtol=1e-5)
    loaded.load_state_dict(model.state_dict())
    assert loaded(x).tolist() == model(x).tolist()

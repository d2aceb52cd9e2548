"""`pullback.torch.nn` as PyTorch's programs use it."""

import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest

import pullback as pb
import pullback.torch as torch
import pullback.torch.nn.functional as F
from pullback.torch import nn
from pullback.torch.nn.modules.batchnorm import _BatchNorm
from pullback.torch.nn.modules.loss import _Loss, _WeightedLoss
from pullback.torch.nn.modules.utils import _pair
from pullback.torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from pullback.torch.nn.utils.weight_norm import weight_norm


def test_every_part_of_a_layer_is_of_the_dialect():
    model = nn.Sequential(
        nn.Transformer(4, 2, 1, 1, 4),
        weight_norm(nn.Conv1d(1, 1, 1)),
        nn.utils.parametrizations.spectral_norm(nn.Linear(1, 2)),
        nn.utils.parametrizations.orthogonal(nn.Linear(1, 2)),
        nn.InstanceNorm1d(2, track_running_stats=True),
        nn.AdaptiveLogSoftmaxWithLoss(4, 4, [2]),
        nn.ParameterDict({"a": torch.ones(1)}),
    )
    assert all(isinstance(x, nn.Module) for x in (*model.modules(), model[1:]))
    assert all(isinstance(x, nn.Parameter) for x in model.parameters())
    assert all(
        isinstance(x, torch.Tensor) for x in (*model.buffers(), *model.state_dict().values())
    )
    twin = pickle.loads(pickle.dumps(model[0])).encoder.layers[0]
    assert (type(twin.linear1), twin.activation) == (nn.Linear, F.relu)
    assert isinstance(twin.linear1, pb.nn.Linear) and type(twin.norm1).__name__ == "LayerNorm"
    assert isinstance(nn.Transformer.generate_square_subsequent_mask(2), torch.Tensor)


def test_the_bases_that_programs_name():
    class Focal(_WeightedLoss):
        def forward(self, x, y):
            return F.cross_entropy(x, y, self.weight, reduction=self.reduction)

    loss = Focal(torch.tensor([1.0, 3.0]), size_average=False)
    assert loss(torch.zeros(1, 2), torch.tensor([1])).item() == pytest.approx(3 * np.log(2))
    assert isinstance(nn.BatchNorm2d(1), _BatchNorm) and isinstance(nn.L1Loss(), _Loss)
    assert not isinstance(nn.InstanceNorm2d(1), _BatchNorm) and _pair(2) == (2, 2)


def test_a_subclass_gets_pytorchs_methods_from_the_start():
    class Standardized(nn.Conv2d):
        def reset_parameters(self):
            self.weight.data.fill_(self.weight.size(0))

        def forward(self, x):
            return self._conv_forward(
                x, self.weight / self.weight.flatten(1).max(1).values[0], None
            )

    layer = copy.deepcopy(Standardized(1, 3, 2))
    assert layer(torch.ones(1, 2, 2)).flatten().tolist() == [4] * 3


def test_a_state_dict_follows_its_module():
    layer = nn.Linear(1, 1)
    state = layer.state_dict()
    kept = copy.deepcopy(state)
    layer.bias.data.fill_(3)
    state["bias"].mul_(2)
    assert (type(state), state["bias"].item(), layer.bias.item()) == (OrderedDict, 6, 6)
    layer.load_state_dict(kept)
    assert abs(state["bias"].item()) <= 1


def test_the_private_tables_are_live():
    model = nn.Sequential()
    model._modules["0"], model._parameters["gain"] = nn.ReLU(), nn.Parameter(torch.ones(1))
    model._buffers["count"] = torch.zeros(1)
    model.register_forward_hook(lambda *_: 0)
    model._forward_hooks = OrderedDict()
    assert (model(torch.ones(1)).item(), list(model.state_dict())) == (1, ["gain", "count"])
    assert list(nn.Linear(1, 1, bias=False)._parameters) == ["weight", "bias"]


def test_a_list_hides_modules_and_a_compiled_module_is_trained():
    model = nn.Module()
    model.teacher, model.student = [nn.Linear(1, 1)], torch.compile(nn.Linear(1, 1, False))
    assert list(model.state_dict()) == ["student._orig_mod.weight"]
    model.student(torch.full((1,), 2.0)).sum().backward()
    assert [p.grad.item() for p in model.parameters()] == [2]


def test_dtypes_and_devices():
    torch.set_default_dtype(torch.float64)
    try:
        model = nn.Sequential(nn.BatchNorm1d(1))
        assert F.sigmoid(torch.tensor([1])).dtype == model[0].running_var.dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert nn.Tanh()(torch.tensor([1])).dtype == torch.float32
    model.to(torch.device("cpu"), torch.half, non_blocking=True)
    assert [x.dtype for x in model.buffers()] == [torch.half, torch.half, torch.int64]
    assert model.to(torch.ones(1))[0].weight.dtype == torch.float32


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: nn.Linear(1, 1, device="cuda"), "cuda"),
        (lambda: nn.ReLU().to("cuda:0"), "cuda"),
        (lambda: nn.ReLU().share_memory(), "share_memory"),
        (lambda: nn.CrossMapLRN2d, "nn.CrossMapLRN2d"),
        (lambda: nn.parallel.replicate, "parallel.replicate"),
        (lambda: F.interpolate(torch.ones(1, 1, 2).byte(), 3, mode="linear"), "uint8"),
    ],
)
def test_what_is_not_offered_is_refused_by_name(call, name):
    with pytest.raises(NotImplementedError, match=f"{name}.* not supported"):
        call()


def test_hooks_and_packing_give_tensors_of_the_dialect():
    layer, seen = nn.Linear(2, 1), []
    layer.register_backward_hook(lambda m, inputs, outputs: seen.append(outputs[0].size(0)))
    packed = pack_padded_sequence(torch.ones(3, 2, 1), [2, 3], enforce_sorted=False)
    outputs, lengths = pad_packed_sequence(nn.GRU(1, 2)(packed)[0])
    layer(outputs).sum().backward()
    assert (seen, lengths.size(0), packed.batch_sizes.size(0)) == ([3], 2, 3)


def test_layers_print_as_pytorchs_do():
    layers = {
        nn.Conv2d(2, 4, 3, padding=1, bias=False): "2, 4, kernel_size=(3, 3), stride=(1, 1), "
        "padding=(1, 1), bias=False",
        nn.LSTM(3, 4, 2, batch_first=True): "3, 4, num_layers=2, batch_first=True",
        nn.Dropout(): "p=0.5, inplace=False",
        nn.CrossEntropyLoss(): "",
        nn.LeakyReLU(0.2): "negative_slope=0.2",
    }
    assert [x.extra_repr() for x in layers] == list(layers.values())
    blocks = nn.ModuleList([nn.ReLU(), nn.ReLU(), None])
    assert repr(blocks) == "ModuleList(\n  (0-1): 2 x ReLU()\n  (2): None\n)"


def test_the_private_bases_of_convolutions_and_recurrent_layers():
    base = nn.modules.conv._ConvNd
    own = base(2, 4, (3,), (1,), (0,), (1,), True, (0,), 2, False, "zeros")
    assert own.weight.shape == (2, 2, 3) and own.bias is None and own.weight.abs().sum() > 0
    assert isinstance(nn.ConvTranspose1d(1, 1, 1), base) and isinstance(nn.LazyConv1d(1, 1), base)
    assert nn.Conv2d(1, 1, 3, padding=(1, 2))._reversed_padding_repeated_twice == [2, 2, 1, 1]
    assert nn.GRU(1, 1, bias=False)._all_weights == [["weight_ih_l0", "weight_hh_l0"]]


def test_a_program_may_call_getattr_itself():
    model = nn.Sequential(nn.ReLU())
    assert model.__getattr__("0") is model[0] and not hasattr(model, "1")

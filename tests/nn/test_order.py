"""Parameters are listed in PyTorch's order, and state that was saved in the older one still loads.

`order_of_0.1.0.safetensors` was written by that release: run this file with it on the path.
"""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

import pullback as pb
from pullback import nn, optim

SAVED = Path(__file__).with_name("order_of_0.1.0.safetensors")


def scalar(value):
    return nn.Parameter(np.float32(value))


class Late(nn.Module):
    """All its parameters have one shape, so that state in the wrong slots would raise nothing."""

    def __init__(self):
        super().__init__()
        self.gain, self.shortcut = None, None
        self.register_parameter("reserved", None)
        self.scale, self.body = scalar(1), nn.ParameterList([scalar(2)])
        self.table = nn.ParameterDict({"z": scalar(3), "a": scalar(4)})
        self.gain, self.reserved, self.shortcut = (
            scalar(5),
            scalar(6),
            nn.ParameterList([scalar(7)]),
        )


def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        sum(p**4 for p in model.state_dict(keep_vars=True).values()).backward()
        optimizer.step()
    return {name: x.item() for name, x in model.state_dict().items()}


LISTINGS = {
    "all": lambda model: model.parameters(),
    "filtered": lambda model: [p for name, p in model.named_parameters() if name != "scale"],
    "groups": lambda model: [
        {"params": model.table.values()},
        {"params": model.parameters(recurse=False), "lr": 0.02},
    ],
}


def started(listing):
    model = Late()
    return model, optim.Adam(LISTINGS[listing](model), lr=0.1)


def test_a_name_takes_its_place_when_it_first_holds_a_member():
    model = Late()
    names = ["reserved", "scale", "gain", "body.0", "table.a", "table.z", "shortcut.0"]
    assert [name for name, _ in model.named_parameters()] == names == list(model.state_dict())
    model.scale = None
    model.scale = scalar(0)
    del model.reserved
    model.reserved = scalar(0)
    assert list(model.state_dict())[:3] == ["scale", "gain", "reserved"]


def test_only_a_plain_dict_of_parameters_is_sorted():
    pairs = [("z", 1.0), ("a", 2.0)]
    assert list(nn.ParameterDict(pairs)) == list(nn.ParameterDict(OrderedDict(pairs))) == ["z", "a"]
    assert list(nn.ModuleDict({"z": nn.ReLU(), "a": None})) == ["z", "a"]


@pytest.mark.parametrize("listing", LISTINGS)
def test_released_optimizer_state_loads_into_the_right_slots(listing):
    saved, (model, optimizer) = pb.load(SAVED)[listing], started(listing)
    model.load_state_dict(saved["model"])
    with pytest.warns(UserWarning, match="order"):
        optimizer.load_state_dict(saved["optimizer"])
    assert train(model, optimizer, 2) == pytest.approx(saved["afterwards"], rel=1e-6)


def test_present_state_is_not_moved(tmp_path):
    model, optimizer = started("all")
    train(model, optimizer, 2)
    pb.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "state")
    saved, (other, resumed) = pb.load(tmp_path / "state"), started("all")
    other.load_state_dict(saved["model"])
    resumed.load_state_dict(saved["optimizer"])
    assert train(other, resumed, 2) == train(model, optimizer, 2)


if __name__ == "__main__":
    record = {}
    for listing in LISTINGS:
        model, optimizer = started(listing)
        train(model, optimizer, 2)
        record[listing] = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        record[listing]["afterwards"] = train(model, optimizer, 2)
    pb.save(record, SAVED)

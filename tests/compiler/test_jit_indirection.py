"""A compiled function notices Python state that it reaches by a roundabout way.

Each case gives a function whose value at 1 is 2, and a change after which it is 3.
"""

import array
import collections
import functools
import operator
import types
import weakref

import numpy as np
import pytest

import pullback as pb
from pullback import nn


def setter(owner, name="scale"):
    return lambda: setattr(owner, name, 3)


def mover(mapping, key):
    def move_to_end():
        value = mapping[key]
        del mapping[key]
        mapping[key] = value

    return move_to_end


def chain(steps, x):
    for step in steps:
        x = step(x)
    return x


def reordered_dict():
    steps = {"double": lambda x: 2 * x, "square": lambda x: x * x}
    return lambda x: 4 - chain(steps.values(), x) / 2, mover(steps, "double")


def reordered_dict_of_other_keys():
    first, second = pb.tensor(2.0), pb.tensor(3.0)
    labels = {first: "a", second: "b"}
    return lambda x: x * next(iter(labels)), mover(labels, first)


def reordered_long_dict():
    table = collections.OrderedDict.fromkeys(range(2, 1000))
    return lambda x: x * next(iter(table)), lambda: table.move_to_end(2)


def reordered_module_dict():
    layers = nn.ModuleDict({"clip": nn.ReLU(), "squash": nn.Tanh(), "rest": nn.Identity()})
    return lambda x: x * (2 + (next(iter(layers)) == "squash")), mover(layers, "clip")


def dict_view():
    options = {"scale": 2}
    values = options.values()
    return lambda x: x * sum(values), lambda: options.update(scale=3)


def typed_array():
    numbers = array.array("d", [2])
    return lambda x: x * numbers[0], lambda: numbers.__setitem__(0, 3)


def byte_array():
    numbers = bytearray([2])
    return lambda x: x * sum(numbers), lambda: numbers.append(1)


def weak_reference():
    class Parent:
        scale = 2

    parent = Parent()
    link = weakref.ref(parent)
    return lambda x: x * link().scale, setter(parent)


def getter_from_outside():
    cfg, get = types.SimpleNamespace(scale=2), operator.attrgetter("scale")
    return lambda x: x * get(cfg), setter(cfg)


def getter_from_inside():
    cfg = types.SimpleNamespace(scale=2)
    return lambda x: x * operator.attrgetter("scale")(cfg), setter(cfg)


def class_attribute_by_name():
    class Options:
        scale = 2

    options, name = Options(), "scale"
    return lambda x: x * getattr(options, name), setter(Options)


def method_by_name():
    cfg = types.SimpleNamespace(scale=2)

    class Laws:
        def linear(self, x):
            return cfg.scale * x

    laws, name = Laws(), "linear"
    return lambda x: getattr(laws, name)(x), setter(cfg)


def function_of_a_class_by_name():
    cfg = types.SimpleNamespace(scale=2)

    class Laws:
        @staticmethod
        def linear(x):
            return cfg.scale * x

    name = "linear"
    return lambda x: getattr(Laws, name)(x), setter(cfg)


def method_caller():
    class Law:
        scale = 2

        def rate(self):
            return self.scale

    law, call = Law(), operator.methodcaller("rate")
    return lambda x: x * call(law), setter(law)


def dispatched_function():
    cfg, rate = types.SimpleNamespace(scale=2), functools.singledispatch(lambda _: 0)
    rate.register(int, lambda _: cfg.scale)
    return lambda x: x * rate(0), setter(cfg)


def newly_registered_function():
    rate = functools.singledispatch(lambda _: 2)
    return lambda x: x * rate(0), lambda: rate.register(int, lambda _: 3)


def dispatched_method():
    class Law:
        scale = 2

        @functools.singledispatchmethod
        def rate(self, _):
            return 0

        @rate.register
        def _(self, _: int):
            return self.scale

    law = Law()
    return lambda x: x * law.rate(0), setter(law)


def partial_method():
    class Law:
        scale = 2

        def scaled(self, factor):
            return self.scale * factor

        rate = functools.partialmethod(scaled, 1)

    law = Law()
    return lambda x: x * law.rate(), setter(law)


def decorated_method():
    cfg = types.SimpleNamespace(scale=2)

    def scaled(method):
        return functools.wraps(method)(lambda *args: cfg.scale * method(*args))

    class Law:
        @scaled
        def rate(self):
            return 1

    law = Law()
    return lambda x: x * law.rate(), setter(cfg)


def vectorized_function():
    cfg = types.SimpleNamespace(scale=2)
    rate = np.vectorize(lambda n: n * cfg.scale)
    return lambda x: x * rate(1), setter(cfg)


def reloaded_code():
    def rate():
        return 2

    return lambda x: x * rate(), lambda: setattr(rate, "__code__", (lambda: 3).__code__)


def reloaded_default():
    def rate(scale=2):
        return scale

    return lambda x: x * rate(), lambda: setattr(rate, "__defaults__", (3,))


def reloaded_keyword_default():
    def rate(*, scale=2):
        return scale

    return lambda x: x * rate(), lambda: rate.__kwdefaults__.update(scale=3)


@pytest.mark.parametrize(
    "case",
    [
        reordered_dict, reordered_dict_of_other_keys, reordered_long_dict, reordered_module_dict,
        dict_view, typed_array, byte_array, weak_reference, getter_from_outside,
        getter_from_inside, class_attribute_by_name, method_by_name, function_of_a_class_by_name,
        method_caller, dispatched_function, newly_registered_function, dispatched_method,
        partial_method, decorated_method, vectorized_function, reloaded_code, reloaded_default,
        reloaded_keyword_default,
    ],
)  # fmt: skip
def test_a_change_compiles_again_and_nothing_else_does(case):
    function, change = case()
    compiled, one = pb.jit(function), np.ones(())
    assert compiled(one) == compiled(one) == function(one) == 2
    assert compiled._compilations == 1
    change()
    assert compiled(one) == function(one) == 3

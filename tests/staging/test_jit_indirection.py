"""A compiled function notices Python state that it reaches by a roundabout way.

Each case gives a function whose value at 1 is 2, and a change after which it is 3.
"""

import array
import collections
import enum
import functools
import operator
import sys
import types
import weakref

import numpy as np
import pytest

import pullback as pb
from pullback import nn

CASES = []


def case(function):
    CASES.append(function)
    return function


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


@case
def reordered_dict():
    steps = {"double": lambda x: 2 * x, "square": lambda x: x * x}
    return lambda x: 4 - chain(steps.values(), x) / 2, mover(steps, "double")


@case
def reordered_dict_of_other_keys():
    first, second = pb.tensor(2.0), pb.tensor(3.0)
    labels = {first: "a", second: "b"}
    return lambda x: x * next(iter(labels)), mover(labels, first)


@case
def reordered_long_dict():
    table = collections.OrderedDict.fromkeys(range(2, 1000))
    return lambda x: x * next(iter(table)), lambda: table.move_to_end(2)


@case
def reordered_module_dict():
    layers = nn.ModuleDict({"clip": nn.ReLU(), "squash": nn.Tanh(), "rest": nn.Identity()})
    return lambda x: x * (2 + (next(iter(layers)) == "squash")), mover(layers, "clip")


@case
def dict_view():
    options = {"scale": 2}
    values = options.values()
    return lambda x: x * sum(values), lambda: options.update(scale=3)


@case
def typed_array():
    numbers = array.array("d", [2])
    return lambda x: x * numbers[0], lambda: numbers.__setitem__(0, 3)


@case
def byte_array():
    numbers = bytearray([2])
    return lambda x: x * sum(numbers), lambda: numbers.append(1)


@case
def weak_reference():
    class Parent:
        scale = 2

    parent = Parent()
    link = weakref.ref(parent)
    return lambda x: x * link().scale, setter(parent)


@case
def getter_from_outside():
    cfg, get = types.SimpleNamespace(scale=2), operator.attrgetter("scale")
    return lambda x: x * get(cfg), setter(cfg)


@case
def getter_from_inside():
    cfg = types.SimpleNamespace(scale=2)
    return lambda x: x * operator.attrgetter("scale")(cfg), setter(cfg)


@case
def class_attribute_by_name():
    class Options:
        scale = 2

    options, name = Options(), "scale"
    return lambda x: x * getattr(options, name), setter(Options)


@case
def class_attribute_by_a_local_name_with_a_default():
    class Options:
        scale = 2

    def read(options, name):  # Python 3.13 loads both in one instruction
        return int(getattr(options, name, "1"))

    options = Options()
    return lambda x: x * read(options, "scale"), setter(Options)


@case
def method_by_name():
    cfg = types.SimpleNamespace(scale=2)

    class Laws:
        def linear(self, x):
            return cfg.scale * x

    laws, name = Laws(), "linear"
    return lambda x: getattr(laws, name)(x), setter(cfg)


@case
def function_of_a_class_by_name():
    cfg = types.SimpleNamespace(scale=2)

    class Laws:
        @staticmethod
        def linear(x):
            return cfg.scale * x

    name = "linear"
    return lambda x: getattr(Laws, name)(x), setter(cfg)


@case
def method_caller():
    class Law:
        scale = 2

        def rate(self):
            return self.scale

    law, call = Law(), operator.methodcaller("rate")
    return lambda x: x * call(law), setter(law)


@case
def dispatched_function():
    cfg, rate = types.SimpleNamespace(scale=2), functools.singledispatch(lambda _: 0)
    rate.register(int, lambda _: cfg.scale)
    return lambda x: x * rate(0), setter(cfg)


@case
def newly_registered_function():
    rate = functools.singledispatch(lambda _: 2)
    return lambda x: x * rate(0), lambda: rate.register(int, lambda _: 3)


@case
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


@case
def partial_method():
    class Law:
        scale = 2

        def scaled(self, factor):
            return self.scale * factor

        rate = functools.partialmethod(scaled, 1)

    law = Law()
    return lambda x: x * law.rate(), setter(law)


@case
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


@case
def vectorized_function():
    cfg = types.SimpleNamespace(scale=2)
    rate = np.vectorize(lambda n: n * cfg.scale)
    return lambda x: x * rate(1), setter(cfg)


@case
def reloaded_code():
    def rate():
        return 2

    return lambda x: x * rate(), lambda: setattr(rate, "__code__", (lambda: 3).__code__)


@case
def reloaded_default():
    def rate(scale=2):
        return scale

    return lambda x: x * rate(), lambda: setattr(rate, "__defaults__", (3,))


@case
def reloaded_keyword_default():
    def rate(*, scale=2):
        return scale

    return lambda x: x * rate(), lambda: rate.__kwdefaults__.update(scale=3)


@case
def decorator_object():
    class Scaled:
        def __init__(self, function):
            functools.update_wrapper(self, function)
            self.scale = 2

        def __call__(self, x):
            return self.scale * self.__wrapped__(x)

    function = Scaled(lambda x: x)
    return function, setter(function)


@case
def descriptor():
    class Stored:
        def __get__(self, owner, kind=None):
            return owner.stored

        def __set__(self, owner, value):
            owner.stored = value

    class Options:
        scale = Stored()

    options = Options()
    options.scale = 2
    return lambda x: x * options.scale, setter(options)


@case
def property_setter():
    cfg = types.SimpleNamespace(scale=2)

    class Box:
        value = property(fset=lambda self, x: setattr(self, "stored", cfg.scale * x))

    def function(x):
        box = Box()
        box.value = x
        return box.stored

    return function, setter(cfg)


@case
def constructor():
    cfg = types.SimpleNamespace(scale=2)

    class Rate:
        def __new__(cls):
            return cfg.scale

    return lambda x: x * Rate(), setter(cfg)


@case
def missing_key():
    cfg = types.SimpleNamespace(scale=2)

    class Rates(dict):
        def __missing__(self, key):
            return cfg.scale

    rates = Rates()
    return lambda x: x * rates["any"], setter(cfg)


@case
def module_made_at_run_time():
    cfg = types.ModuleType("settings")
    cfg.scale = 2
    return lambda x: x * cfg.scale, setter(cfg)


@case
def attribute_of_a_function():
    def law():
        pass

    law.scale = 2
    return lambda x: x * next(each.scale for each in [law]), setter(law)


def assert_noticed(function, change):
    compiled, one = pb.jit(function), np.ones(())
    assert compiled(one) == compiled(one) == function(one) == 2
    assert compiled._compilations == 1
    change()
    assert compiled(one) == function(one) == 3


@pytest.mark.parametrize("make", CASES)
def test_a_change_compiles_again_and_nothing_else_does(make):
    assert_noticed(*make())


@pytest.mark.parametrize("collect", [set, frozenset, collections.deque, np.array])
def test_the_items_of_a_short_collection_are_looked_into(collect):
    class Term:
        scale = 2

    term = Term()
    terms = collect([term])
    assert_noticed(lambda x: x * sum(each.scale for each in terms), setter(term))


@pytest.mark.parametrize("base", [dict, list, tuple, float, np.poly1d, enum.Enum])
def test_the_methods_of_a_subclass_are_followed(base):
    cfg = types.SimpleNamespace(scale=2)

    class Law(base):
        FIRST = ()

        def rate(self):
            return cfg.scale

    laws = [Law.FIRST if base is enum.Enum else Law([1]) if base is np.poly1d else Law()]
    assert_noticed(lambda x: x * sum(law.rate() for law in laws), setter(cfg))


def test_a_method_that_does_not_run_adds_no_keys():
    progress = types.SimpleNamespace(epoch=0)

    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer0, self.layer1 = nn.Tanh(), nn.ReLU()

        def forward(self, x):
            return chain([getattr(self, f"layer{i}") for i in range(2)], x)

        def report(self):
            return progress.epoch

    compiled, tracer = pb.jit(Stack()), sys.gettrace()
    for progress.epoch in range(3):
        np.testing.assert_allclose(compiled(np.ones(2)), np.tanh([1, 1]))
    assert sys.gettrace() is tracer
    assert compiled._compilations == (1 if tracer is None else 3)


def test_a_method_is_found_by_name_under_a_debugger():
    function, change = method_by_name()
    previous = sys.gettrace()
    sys.settrace(debugger := lambda *_: None)
    try:
        assert_noticed(function, change)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(previous)

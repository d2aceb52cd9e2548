"""Weights are packed once for as long as they stay the same, and never for longer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pullback as pb
from pullback import nn
from pullback.core import writers
from pullback.staging.mutex import Mutex

X = np.random.default_rng(0).normal(size=(24, 384)).astype(np.float32)


@pytest.fixture
def model():
    pb.manual_seed(0)
    return nn.Sequential(nn.Linear(384, 400), nn.BatchNorm1d(400), nn.Linear(400, 64)).eval()


def inference(model):
    return pb.jit(pb.no_grad(lambda x: model(x)))


def check(predict, model, x=X):
    for _ in range(3):
        np.testing.assert_allclose(predict(x).numpy(), model(x).numpy(), atol=1e-4)


def shelf_of(predict):
    return predict._programs._shelf


def test_a_second_call_does_not_pack(model):
    check(predict := inference(model), model)
    assert " once " in str(predict.explain())
    shelf_of(predict)._memory[:] = 0  # only a call that packs again would mend this
    assert np.ptp(predict(X).numpy(), axis=0).max() == 0


def test_every_kind_of_change_is_seen(model):
    predict, optimizer = inference(model), pb.optim.SGD(model.parameters(), 0.1)

    @pb.jit
    def train():
        optimizer.zero_grad()
        (model(X) ** 2).mean().backward()
        optimizer.step()

    def assign():
        model[0].weight.data[3, 5] += 7

    def reload():
        model.load_state_dict({name: 0.9 * x for name, x in model.state_dict().items()})

    for change in (train, train, assign, assign, reload, *[train] * 8):
        change()
        np.testing.assert_allclose(predict(X).numpy(), model(X).numpy(), atol=1e-4)
    assert not shelf_of(predict)._sources  # so that training overwrites them again
    for _ in range(300):
        predict(X)
    assert shelf_of(predict)._sources
    train()
    check(predict, model)


def test_variants_and_threads_take_turns(model):
    predict = inference(model)
    for x in (X, X[:9], X):
        check(predict, model, x)
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(predict, [X, X[:9]] * 20)]
    for result in results:
        np.testing.assert_allclose(result.numpy(), model(X[: len(result)]).numpy(), atol=1e-4)


def test_what_was_packed_during_another_threads_update_is_not_kept(model):
    check(predict := inference(model), model)
    model[0].weight.data.mul_(2)
    array, mutex = model[0].weight._value, Mutex()
    writers.claim(array, mutex)
    with mutex.lock, ThreadPoolExecutor(1) as pool:  # as a compiled step that overwrites it
        pool.submit(predict, X).result()
        array *= 2
    check(predict, model)


def test_an_array_that_can_be_refilled_is_packed_on_each_call():
    weight = np.ones((400, 384), np.float32)
    f = pb.jit(lambda x: x @ weight.T)
    for value in (1, 1, 1, 2):
        weight[:] = value
        np.testing.assert_allclose(f(X), X @ weight.T, atol=1e-4)

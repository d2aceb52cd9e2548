"""Packed sequences give what each sequence gives alone."""

import numpy as np
import pytest

import pullback as pb
from pullback import nn
from pullback.nn.utils import rnn

LENGTHS = [2, 4, 1]
PADDED = np.sin(np.arange(24.0)).reshape(3, 4, 2)
PADDED[np.arange(4) >= np.array(LENGTHS)[:, None]] = np.nan


def test_the_layout_is_step_by_step_with_the_longest_first():
    packed = rnn.pack_sequence([[1, 2], [3, 4, 5], [6]], enforce_sorted=False)
    assert [x.tolist() for x in packed] == [[3, 1, 6, 4, 2, 5], [3, 2, 1], [1, 0, 2], [1, 0, 2]]
    assert [x.tolist() for x in rnn.unpack_sequence(packed)] == [[1, 2], [3, 4, 5], [6]]
    padded, lengths = rnn.pad_packed_sequence(packed, True, -1, total_length=4)
    assert (padded[0].tolist(), lengths.tolist()) == ([1, 2, -1, -1], [2, 3, 1])
    assert rnn.pad_sequence([[1], [2, 3]], padding_side="left").tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize(("lengths", "message"), [(LENGTHS, "falling"), ([5, 1, 1], "between")])
def test_bad_lengths_are_refused(lengths, message):
    with pytest.raises(ValueError, match=message):
        rnn.pack_padded_sequence(PADDED, lengths, batch_first=True)


def through(layer, x, lengths, hx=None):
    output, state = layer(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False), hx)
    return rnn.pad_packed_sequence(output, batch_first=True)[0], state


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_each_sequence_runs_as_if_alone(kind):
    layer = kind(2, 3, 2, bidirectional=True).double()
    first = np.cos(np.arange(36.0)).reshape(4, 3, 3)
    start = (first, -first) if kind is nn.LSTM else first
    output, state = through(layer, PADDED, LENGTHS, start)
    total = 0
    for i, length in enumerate(LENGTHS):
        alone, last = layer(PADDED[i, :length], pb.tree_map(lambda h, i=i: h[:, i], start))
        np.testing.assert_allclose(output[i, :length].numpy(), alone.numpy())
        np.testing.assert_allclose(pb.asarray(state)[..., i, :].numpy(), pb.asarray(last).numpy())
        assert not output[i, length:].any()
        total += pb.sin(alone).sum()
    found = [pb.autograd.grad(x, list(layer.parameters())) for x in (pb.sin(output).sum(), total)]
    for together, apart in zip(*found):
        np.testing.assert_allclose(together.numpy(), apart.numpy(), atol=1e-12)


def test_compiled_code_takes_lengths_that_change():
    layer = nn.GRU(2, 2).double()
    compiled = pb.jit(lambda x, lengths: through(layer, x, lengths))
    for lengths in (LENGTHS, [1, 4, 1]):
        for got, wanted in zip(
            compiled(PADDED, np.array(lengths)), through(layer, PADDED, lengths)
        ):
            np.testing.assert_allclose(got.numpy(), wanted.numpy())
    with pytest.raises(ValueError, match="total_length=4"):
        compiled(PADDED, np.array([1, 3, 1]))
    with pytest.raises(pb.CaptureError, match="as a list"):
        pb.jit(lambda x, n: rnn.pack_padded_sequence(x, n, True).data)(PADDED, np.array(LENGTHS))


@pytest.mark.slow
def test_compiled_code_takes_a_list_of_lengths_or_a_packed_sequence():
    layer = nn.RNN(2, 2).double()
    packed = rnn.pack_padded_sequence(PADDED, LENGTHS, True, enforce_sorted=False)
    wanted = layer(packed)[0].data.numpy()
    packing = pb.jit(lambda x, n: layer(rnn.pack_padded_sequence(x, n, True, False))[0].data)
    np.testing.assert_allclose(packing(PADDED, LENGTHS).numpy(), wanted)
    assert len(packing(PADDED, [1, 1, 1])) == 3
    np.testing.assert_allclose(pb.jit(layer)(packed)[0].data.numpy(), wanted)

"""The GPT-2 example's key-value cache, on a small model with random weights."""

import importlib

import numpy as np
import pytest

import pullback as pb

pytestmark = pytest.mark.peers  # the example imports the hub's client and `tokenizers`

CONFIG = {
    "n_embd": 16,
    "n_head": 2,
    "n_layer": 2,
    "n_positions": 12,
    "vocab_size": 40,
    "eos_token_id": -1,
    "layer_norm_epsilon": 1e-5,
}


@pytest.fixture
def gpt2():
    pb.manual_seed(0)
    return importlib.import_module("examples.gpt2")


def test_reading_in_pieces_gives_the_logits_of_the_whole(gpt2):
    model, tokens = gpt2.GPT2(CONFIG), np.random.default_rng(0).integers(40, size=(1, 9))
    cache = model.empty_cache(11)
    read = pb.jit(lambda piece, start: model(piece, cache=cache, start=start))
    with pb.no_grad():
        pieces = [read(tokens[:, i : i + 3], np.array(i)).numpy() for i in (0, 3, 6)]
        np.testing.assert_allclose(np.hstack(pieces), model(tokens).numpy(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("length", [1, 5, 12, 14])
def test_it_generates_as_without_a_cache_even_past_the_context(gpt2, length):
    model, rng = gpt2.GPT2(CONFIG), np.random.default_rng(0)
    model.wte.weight.data *= 0.2  # or each token would only repeat the last
    expected = list(range(length))
    for _ in range(10):
        logits = model(np.array([expected[-12:]]))[0, -1].numpy()
        expected.append(int(np.argmax(logits + 0.3 * rng.gumbel(size=40))))
    assert gpt2.generate(model, range(length), 10, temperature=0.3) == expected


def test_the_decoding_step_compiles_once(gpt2, capsys):
    class Telling(gpt2.GPT2):
        def forward(self, tokens, **options):
            print(tokens.shape[1])  # a compiled function prints only when it is compiled
            return super().forward(tokens, **options)

    assert len(gpt2.generate(Telling(CONFIG), [1, 2, 3], 9)) == 12
    assert capsys.readouterr().out.split() == ["3", "1"]

"""The GPT-2, MiniLM and ResNet examples, against the same checkpoints in `transformers`."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import pullback as pb

pytestmark = pytest.mark.hub


def test_gpt2_matches_generates_and_learns():
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    gpt2 = importlib.import_module("examples.gpt2")
    model, tokenizer = gpt2.load()
    prompt = tokenizer.encode("The derivative of a product of two functions is").ids

    reference = transformers.AutoModelForCausalLM.from_pretrained(gpt2.DEFAULT_MODEL).eval()
    with torch.no_grad(), pb.no_grad():
        expected = reference(torch.tensor([prompt])).logits.numpy()
        np.testing.assert_allclose(model(np.array([prompt])).numpy(), expected, rtol=0, atol=1e-3)
    continued = reference.generate(torch.tensor([prompt]), max_new_tokens=5, do_sample=False)
    assert gpt2.generate(model, prompt, 5) == continued[0].tolist()
    del reference

    text = Path(gpt2.__file__).read_text(encoding="utf-8")
    tokens = tokenizer.encode(text).ids[:25]
    losses = list(gpt2.fine_tune(model, tokens, steps=4, batch_size=1))
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 0.8 * losses[0]


def test_minilm_matches_and_learns_from_batches_of_two_lengths():
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    minilm = importlib.import_module("examples.minilm")
    encoder, tokenizer = minilm.load()
    tokens, real = minilm.encode(tokenizer, ["It leaks.", "The courier left it out in the rain."])
    assert real[1].all() and not real[0].all()

    reference = transformers.AutoModel.from_pretrained(minilm.MODEL).eval()
    with torch.no_grad(), pb.no_grad():
        got = encoder.eval()(tokens, real).numpy()
        for vector, row, kept in zip(got, tokens, real):
            alone = reference(torch.tensor(row[kept][None])).last_hidden_state[0].mean(0)
            np.testing.assert_allclose(vector, alone.numpy(), rtol=0, atol=1e-4)

    pb.manual_seed(0)
    model, rng = minilm.Classifier(encoder, len(minilm.TOPICS)), np.random.default_rng(0)
    topics = minilm.TOPICS.values()
    batches = [
        ([s for topic in topics for s in topic[i : i + 2]], np.arange(8) // 2) for i in (0, 3)
    ]
    lengths, losses = zip(*minilm.fine_tune(model, tokenizer, 5 * batches))
    assert len(set(lengths)) == 2
    assert losses[-1] < 0.5 * losses[0]
    texts, labels = minilm.messages(rng, 40, held_out=True)
    assert np.mean(minilm.predict(model, tokenizer, texts) == labels) > 0.6  # chance is 0.25


def test_resnet_matches_and_classifies():
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    from matplotlib import cbook
    from PIL import Image

    resnet = importlib.import_module("examples.resnet")
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        model, pixels = resnet.load(), resnet.preprocess(image)

    reference = transformers.AutoModelForImageClassification.from_pretrained(resnet.MODEL).eval()
    with torch.no_grad(), pb.no_grad():
        expected = reference(torch.tensor(pixels)).logits.numpy()
        for run in (model, pb.jit(model)):
            np.testing.assert_allclose(run(pixels).numpy(), expected, rtol=0, atol=1e-3)
    assert "military uniform" in dict(resnet.classify(model, pixels, count=3))

"""MiniLM in Pullback's layers, with published weights: fine-tune it to sort a shop's messages.

Each batch is as long as its longest message, so the compiled step meets many lengths.

The messages are made up, and model-labelled: a language model wrote the sentences below and gave
each its topic, and the script joins them at random. They show the method, and are no benchmark.

pip install huggingface_hub tokenizers
python examples/minilm.py
python examples/minilm.py "My parcel went to the neighbours" --steps 60
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pullback as pb
from pullback import nn, optim
from pullback.nn import functional as F

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

HELD_OUT = 3  # the last sentences of each topic, which training never sees
TOPICS = {
    "billing": [
        "I was charged twice.",
        "The invoice shows the wrong amount.",
        "My card was declined at the checkout.",
        "When will the refund reach my bank?",
        "The discount was not taken off the total.",
        "Can I pay in three instalments?",
        "There is a fee on my statement that I do not recognise.",
        "Please send a receipt that lists the tax.",
        "You took more money than the price on the page.",
    ],
    "delivery": [
        "My parcel has not arrived.",
        "The tracking page has not changed for a week.",
        "The courier left the box out in the rain.",
        "Can you ship it to my office instead?",
        "It was due on Monday and I am still waiting.",
        "Do you deliver on Saturdays?",
        "The driver says that nobody was home.",
        "My order is stuck at the depot.",
        "How long does postage to Norway take?",
    ],
    "account": [
        "I forgot my password.",
        "The site keeps signing me out.",
        "How do I change the email address on my profile?",
        "Please delete my account and my data.",
        "The verification code is always rejected.",
        "Someone else has logged in as me.",
        "I am locked out after too many attempts.",
        "Can I pick a different user name?",
        "The link to confirm my registration has expired.",
    ],
    "product": [
        "The kettle leaks.",
        "The screen cracked on the first day.",
        "The battery runs flat within an hour.",
        "One leg of the table is shorter than the others.",
        "The jumper shrank in a cold wash.",
        "It makes a grinding noise when I switch it on.",
        "The zip broke the second time I used it.",
        "The lamp flickers and smells of burning.",
        "The paint is already peeling off the handle.",
    ],
}
OPENINGS = ["", "Hello.", "Good morning to you all.", "This is the second time that I am writing."]
CLOSINGS = ["", "Thanks.", "Could you look into it?", "I would be glad of an answer by Friday."]


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        width, wide = config["hidden_size"], config["intermediate_size"]
        self.heads, eps = config["num_attention_heads"], config["layer_norm_eps"]
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, wide), nn.Linear(wide, width)
        self.attention_norm, self.output_norm = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.dropout = nn.Dropout(config["hidden_dropout_prob"])

    def forward(self, x, real):
        q, k, v = (
            project(x).reshape(*real.shape, self.heads, -1).swapaxes(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, real[:, None, None])
        x = self.attention_norm(x + self.dropout(self.merge(mixed.swapaxes(1, 2).reshape(x.shape))))
        return self.output_norm(x + self.dropout(self.narrow(F.gelu(self.widen(x)))))


class Encoder(nn.Module):
    """From tokens (batch, length) to a vector for each text. `real` is False at the padding."""

    def __init__(self, config):
        super().__init__()
        self.width = width = config["hidden_size"]
        self.word_embeddings = nn.Embedding(config["vocab_size"], width)
        self.position_embeddings = nn.Embedding(config["max_position_embeddings"], width)
        self.token_type_embeddings = nn.Embedding(config["type_vocab_size"], width)
        self.norm = nn.LayerNorm(width, config["layer_norm_eps"])
        self.blocks = nn.ModuleList([Block(config) for _ in range(config["num_hidden_layers"])])

    def forward(self, tokens, real):
        x = self.word_embeddings(tokens) + self.position_embeddings(pb.arange(tokens.shape[1]))
        x = self.norm(x + self.token_type_embeddings.weight[0])
        for block in self.blocks:
            x = block(x, real)
        return x.mean(axis=1, where=real[:, :, None])


class Classifier(nn.Module):
    def __init__(self, encoder, classes):
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.width, classes)

    def forward(self, tokens, real):
        return self.head(self.encoder(tokens, real))


# Pieces of the checkpoint's names, and ours for them. The order matters.
RENAMED = {
    "embeddings.LayerNorm": "norm",
    "encoder.layer": "blocks",
    "attention.self.": "",
    "attention.output.dense": "merge",
    "attention.output.LayerNorm": "attention_norm",
    "intermediate.dense": "widen",
    "output.dense": "narrow",
    "output.LayerNorm": "output_norm",
}


def our_name(name):
    for theirs, ours in RENAMED.items():
        name = name.replace(theirs, ours)
    return name.removeprefix("embeddings.")


def load():
    encoder = Encoder(json.loads(Path(hf_hub_download(MODEL, "config.json")).read_bytes()))
    state = pb.load(hf_hub_download(MODEL, "model.safetensors"))
    unused = ("pooler.", "embeddings.position_ids")
    encoder.load_state_dict({our_name(k): x for k, x in state.items() if not k.startswith(unused)})
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest of a batch, where the file asks for a fixed length
    return encoder, tokenizer


def encode(tokenizer, texts):
    """The tokens of a batch, and which of them are not padding."""
    rows = tokenizer.encode_batch(texts)
    return np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows], bool)


def messages(rng, count, held_out=False):
    """Some messages, and the position of each one's topic in `TOPICS`."""
    part = slice(-HELD_OUT, None) if held_out else slice(-HELD_OUT)
    sentences = [topic[part] for topic in TOPICS.values()]
    labels = rng.integers(len(TOPICS), size=count)
    texts = [" ".join(map(rng.choice, (OPENINGS, sentences[i], CLOSINGS))).strip() for i in labels]
    return texts, labels


def fine_tune(model, tokenizer, batches, lr=5e-5):
    """Takes a step on each batch of texts and labels, and yields its length and its loss."""
    # The head starts from nothing, so it may move faster than the encoder.
    head = {"params": model.head.parameters(), "lr": 40 * lr}
    optimizer = optim.AdamW([{"params": model.encoder.parameters()}, head], lr=lr)

    @pb.jit
    def step(tokens, real, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(tokens, real), labels)
        loss.backward()
        optimizer.step()
        return loss

    for texts, labels in batches:
        tokens, real = encode(tokenizer, texts)
        model.train()
        yield tokens.shape[1], step(tokens, real, labels).item()


@pb.no_grad()
def predict(model, tokenizer, texts):
    return model.eval()(*encode(tokenizer, texts)).numpy().argmax(axis=1)


def main():
    parser = argparse.ArgumentParser(description="Fine-tune MiniLM to sort messages by topic.")
    parser.add_argument("texts", nargs="*", help="messages to sort afterwards")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    pb.manual_seed(args.seed)
    rng, (encoder, tokenizer) = np.random.default_rng(args.seed), load()
    model = Classifier(encoder, len(TOPICS))
    texts, labels = messages(rng, 100, held_out=True)

    def score(when):
        right = np.mean(predict(model, tokenizer, texts) == labels)
        print(f"{when}: {right:.0%} of the held-out messages are sorted correctly")

    score("before")
    batches = (messages(rng, 8) for _ in range(args.steps))
    for step, (length, loss) in enumerate(fine_tune(model, tokenizer, batches), 1):
        print(f"step {step}: length {length}, loss {loss:.3f}")
    score("after")
    for text in args.texts:
        print(f"{list(TOPICS)[predict(model, tokenizer, [text])[0]]}: {text}")


if __name__ == "__main__":
    main()

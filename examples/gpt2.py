"""GPT-2 in Pullback's layers, with published weights: generate text, or fine-tune first.

It generates with a key-value cache of a fixed size. The position in it is an array, which `jit`
takes as an input, so one compiled step serves every token.

pip install huggingface_hub tokenizers
python examples/gpt2.py "The derivative of"
python examples/gpt2.py "The derivative of" --fine-tune notes.txt --steps 50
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

DEFAULT_MODEL = "distilbert/distilgpt2"


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x, cache, start):
        batch, length, _ = x.shape
        q, k, v = self.c_attn(x).reshape(batch, length, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        if cache is None:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            keys, values = cache
            keys[:, :, start : start + length] = k
            values[:, :, start : start + length] = v
            seen = pb.arange(keys.shape[2]) <= start + pb.arange(length)[:, None]
            mixed = F.scaled_dot_product_attention(q, keys, values, seen)
        return self.c_proj(mixed.swapaxes(1, 2).reshape(x.shape))


class Block(nn.Module):
    def __init__(self, width, heads, eps):
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(width, eps), Attention(width, heads)
        self.ln_2 = nn.LayerNorm(width, eps)
        self.mlp = nn.Sequential(
            {
                "c_fc": nn.Linear(width, 4 * width),
                "gelu": nn.GELU("tanh"),
                "c_proj": nn.Linear(4 * width, width),
            }
        )

    def forward(self, x, cache, start):
        x = x + self.attn(self.ln_1(x), cache, start)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    """From tokens (batch, length) to the logits of each next token. Names follow the checkpoint."""

    def __init__(self, config):
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.context, self.end_token = config["n_positions"], config["eos_token_id"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(self.context, width)
        blocks = [Block(width, config["n_head"], eps) for _ in range(config["n_layer"])]
        self.h, self.ln_f = nn.ModuleList(blocks), nn.LayerNorm(width, eps)

    def empty_cache(self, size):
        """For each block, room for the keys and the values of one text of `size` tokens."""
        heads, table = self.h[0].attn.heads, self.wte.weight
        shape = (1, heads, size, table.shape[1] // heads)
        return [(pb.zeros(shape, table.dtype), pb.zeros(shape, table.dtype)) for _ in self.h]

    def forward(self, tokens, last_only=False, cache=None, start=0):
        """With a cache, the tokens follow the `start` that it holds, and are added to it."""
        x = self.wte(tokens) + self.wpe(start + pb.arange(tokens.shape[1]))
        for i, block in enumerate(self.h):
            x = block(x, cache[i] if cache else None, start)
        return F.linear(self.ln_f(x[:, -1] if last_only else x), self.wte.weight)


def fetch(source, name):
    """A file of a model, from a folder or from the Hugging Face hub."""
    return Path(source, name) if Path(source).is_dir() else Path(hf_hub_download(source, name))


def load(source=DEFAULT_MODEL):
    model = GPT2(json.loads(fetch(source, "config.json").read_bytes()))
    state = {}
    for name, value in pb.load(fetch(source, "model.safetensors")).items():
        if not name.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight")):
            # GPT-2 stores a linear layer as (inputs, outputs), the transpose of ours.
            state[name.removeprefix("transformer.")] = value.T if ".c_" in name else value
    model.load_state_dict(state)
    return model, Tokenizer.from_file(str(fetch(source, "tokenizer.json")))


@pb.no_grad()
def generate(model, tokens, count, temperature=0.0, seed=0):
    """The tokens and up to `count` more. At temperature 0 each is the likeliest one."""
    tokens, rng = list(tokens) or [model.end_token], np.random.default_rng(seed)
    cache = model.empty_cache(min(len(tokens) + max(count, 0), model.context))

    def read(tokens, start):
        return model(tokens, last_only=True, cache=cache, start=start)[0]

    read_one = pb.jit(read)
    for i in range(count):
        if i > 0 and len(tokens) <= model.context:
            logits = read_one(np.array([tokens[-1:]]), np.array(len(tokens) - 1)).numpy()
        else:  # the prompt; or a text that has outgrown the context, so that every position moves
            logits = read(np.array([tokens[-model.context :]]), 0).numpy()
        # The largest logit after Gumbel noise is a draw from the softmax.
        tokens.append(int(np.argmax(logits + temperature * rng.gumbel(size=logits.shape))))
        if tokens[-1] == model.end_token:
            break
    return tokens


def fine_tune(model, tokens, steps, batch_size=4, length=64, lr=5e-5, seed=0):
    """Trains on random stretches of the tokens, and yields each step's loss."""
    tokens, rng = np.array(tokens), np.random.default_rng(seed)
    length = min(length, len(tokens) - 1)
    optimizer = optim.AdamW(model.parameters(), lr=lr)

    @pb.jit
    def step(rows):
        optimizer.zero_grad()
        logits = model(rows[:, :-1])
        loss = F.cross_entropy(logits.reshape(-1, logits.shape[-1]), rows[:, 1:].ravel())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    for _ in range(steps):
        starts = rng.integers(len(tokens) - length, size=(batch_size, 1))
        yield step(tokens[starts + np.arange(length + 1)]).item()


def main():
    parser = argparse.ArgumentParser(description="Continue a text with GPT-2.")
    parser.add_argument("prompt", nargs="?", default="The derivative of")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--tokens", type=int, default=30, help="how many to generate")
    parser.add_argument("--temperature", type=float, default=0.7)
    parser.add_argument("--fine-tune", type=Path, metavar="FILE", help="UTF-8 text to train on")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        text = args.fine_tune and args.fine_tune.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {args.fine_tune}: {error}")

    model, tokenizer = load(args.model)
    if args.fine_tune:
        if len(tokens := tokenizer.encode(text).ids) < 2:
            parser.error(f"{args.fine_tune} is too short to learn from")
        for step, loss in enumerate(fine_tune(model, tokens, args.steps, seed=args.seed), 1):
            print(f"step {step}: loss {loss:.3f}")
    prompt = tokenizer.encode(args.prompt).ids
    print(tokenizer.decode(generate(model, prompt, args.tokens, args.temperature, args.seed)))


if __name__ == "__main__":
    main()

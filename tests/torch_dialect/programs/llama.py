"""A Llama-style block: RMS norm, rotary positions, grouped queries, a gate and a cache."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH, HEADS, KV_HEADS, LONGEST, WORDS = 16, 4, 2, 8, 10
HEAD = WIDTH // HEADS


class RMSNorm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).type_as(
            x
        ) * self.weight


def rotations():
    pace = 1.0 / (10000.0 ** (torch.arange(0, HEAD, 2)[: HEAD // 2].float() / HEAD))
    angles = torch.outer(torch.arange(LONGEST, device=pace.device), pace).float()
    return torch.polar(torch.ones_like(angles), angles)


def rotated(x: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * turns.view(1, x.shape[1], 1, -1)).flatten(3).type_as(x)


def repeated(x):
    batch, length, heads, size = x.shape
    wide = x[:, :, :, None, :].expand(batch, length, heads, HEADS // heads, size)
    return wide.reshape(batch, length, HEADS, size)


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.output = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS, False)
        self.wq, self.wo = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.wk, self.wv = (nn.Linear(WIDTH, KV_HEADS * HEAD, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(WIDTH, 12, bias=False) for _ in range(2))
        self.down = nn.Linear(12, WIDTH, bias=False)
        self.first_norm, self.second_norm = RMSNorm(), nn.RMSNorm(WIDTH)
        self.register_buffer("turns", rotations(), persistent=False)
        self.cache = torch.zeros((2, 4, LONGEST, KV_HEADS, HEAD))

    def attend(self, x, start):
        batch, length, _ = x.shape
        q, k, v = (w(x).view(batch, length, -1, HEAD) for w in (self.wq, self.wk, self.wv))
        q, k = (rotated(y, self.turns[start : start + length]) for y in (q, k))
        if not self.training:
            self.cache = self.cache.to(q)
            self.cache[0, :batch, start : start + length] = k
            self.cache[1][:batch, start : start + length] = v
            k, v = self.cache[:, :batch, : start + length].unbind(0)
        q, k, v = (y.transpose(1, 2) for y in (q, repeated(k), repeated(v)))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=length > 1)
        return self.wo(mixed.transpose(1, 2).contiguous().view(batch, length, -1))

    def feed_forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))

    def forward(self, tokens, start=0):
        h = self.embedding(tokens)
        h = h + self.attend(self.first_norm(h), start)
        h = h + checkpoint(self.feed_forward, self.second_norm(h), use_reentrant=False)
        return self.output(h).float()


def setup(device):
    model = Llama().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=20)

    def step(tokens):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss

    return model, step, [(torch.randint(0, WORDS, (2, 6)),) for _ in range(3)]


def nucleus(chances, p):
    ranked, order = torch.sort(chances, dim=-1, descending=True)
    ranked[torch.cumsum(ranked, dim=-1) - ranked > p] = 0.0
    ranked.div_(ranked.sum(dim=-1, keepdim=True))
    return torch.gather(order, -1, torch.multinomial(ranked, num_samples=1))


@torch.inference_mode()
def evaluate(model, batch):
    tokens, done = torch.full((2, 7), -1, dtype=torch.long), 0
    tokens[:, :3] = batch[0][:, :3]
    for end in range(3, 7):
        logits = model(tokens[:, done:end], done)
        tokens[:, end], done = nucleus(torch.softmax(logits[:, -1], -1), 1e-3).reshape(-1), end
    return tokens, logits

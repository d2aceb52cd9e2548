"""A translation model on `nn.Transformer`, and a language model on its encoder."""

import math

import torch
import torch.nn as nn
from torch.optim.lr_scheduler import LambdaLR

WORDS, WIDTH, PAD = 9, 8, 0


class PositionalEncoding(nn.Module):
    def __init__(self, width, longest=16):
        super().__init__()
        table = torch.zeros(longest, width)
        position = torch.arange(0, longest, dtype=torch.float).unsqueeze(1)
        pace = torch.exp(torch.arange(0, width, 2) * (-math.log(10000.0) / width))
        table[:, 0::2] = torch.sin(position * pace)
        table[:, 1::2] = torch.cos(position * pace)
        self.register_buffer("table", table.unsqueeze(0).transpose(0, 1))

    def forward(self, x):
        return x + self.table[: x.size(0), :]


class Translator(nn.Transformer):
    def __init__(self):
        super().__init__(WIDTH, 2, 1, 1, dim_feedforward=12, dropout=0.0)
        self.embedding = nn.Embedding(WORDS, WIDTH, padding_idx=PAD)
        self.positions = PositionalEncoding(WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)
        self.source_mask = None
        for p in self.parameters():
            if p.dim() > 1:
                nn.init.xavier_uniform_(p)

    def embed(self, words):
        return self.positions(self.embedding(words) * math.sqrt(WIDTH))

    def forward(self, source, target):
        if self.source_mask is None or self.source_mask.size(0) != len(source):
            self.source_mask = torch.log(torch.tril(torch.ones(len(source), len(source))))
        memory = self.encoder(self.embed(source), mask=self.source_mask.to(source.device))
        causal = self.generate_square_subsequent_mask(target.shape[0])
        padding = (source == PAD).transpose(0, 1)
        decoded = self.decoder(self.embed(target), memory, causal, memory_key_padding_mask=padding)
        return self.head(memory), self.head(decoded)


def setup(device):
    model = Translator().to(device)
    criterion = nn.CrossEntropyLoss(ignore_index=PAD, label_smoothing=0.1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02, betas=(0.9, 0.98), eps=1e-6)
    schedule = LambdaLR(optimizer, lambda n: min((n + 1) ** -0.5, (n + 1) * 2**-1.5))

    def step(source, target):
        next_words, translated = model(source, target[:-1])
        loss = criterion(translated.reshape(-1, translated.shape[-1]), target[1:].reshape(-1))
        loss += criterion(next_words[:-1].permute(1, 2, 0), source[1:].T)
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss

    batches = [(torch.randint(1, WORDS, (5, 3)), torch.randint(1, WORDS, (4, 3))) for _ in range(3)]
    for source, _ in batches:
        source[3:, 0] = PAD
    return model, step, batches

"""A tagger over packed sentences of several lengths, with a CTC loss."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import BatchSampler, DataLoader, SequentialSampler

LENGTHS = [
    3,
    5,
    2,
]  # of each batch. They set shapes, so a compiled step cannot take them as tensors


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 4, padding_idx=0)
        self.gru = nn.GRU(4, 3, batch_first=True, bidirectional=True)
        self.bag = nn.EmbeddingBag(9, 6, mode="mean", padding_idx=0)
        self.tags = nn.Linear(6, 4)

    def forward(self, words, lengths):
        packed = pack_padded_sequence(
            self.embedding(words), lengths, batch_first=True, enforce_sorted=False
        )
        output, hidden = self.gru(packed)
        output, _ = pad_packed_sequence(output, batch_first=True)
        summary = torch.cat((hidden[-2, :, :], hidden[-1, :, :]), dim=1) + self.bag(words)
        return self.tags(output + summary[:, None])


def collate(sentences):
    return pad_sequence(sentences, batch_first=True), torch.randint(1, 4, (len(sentences), 1))


def setup(device):
    model, criterion = Tagger().to(device), nn.CTCLoss(zero_infinity=True)
    optimizer = torch.optim.NAdam(model.parameters(), lr=0.01)
    sentences = [torch.randint(1, 9, (n,)) for n in LENGTHS * 3]
    sampler = BatchSampler(SequentialSampler(sentences), 3, drop_last=False)

    def step(words, tags):
        optimizer.zero_grad()
        scores = model(words, LENGTHS).log_softmax(2).transpose(0, 1)
        loss = criterion(scores, tags, LENGTHS, [1, 1, 1])
        loss.backward()
        nn.utils.clip_grad_value_(model.parameters(), 0.5)
        optimizer.step()
        return loss

    return model, step, list(DataLoader(sentences, batch_sampler=sampler, collate_fn=collate))


def evaluate(model, batch):
    return (model(batch[0], (batch[0] != 0).sum(1).cpu()),)

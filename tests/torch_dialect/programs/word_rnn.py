"""A word-level language model with tied weights, trained by truncated backpropagation."""

import torch
import torch.nn as nn
import torch.nn.functional as F

WORDS, WIDTH, SPAN = 11, 6, 4


class RNNModel(nn.Module):
    def __init__(self, kind, layers=2):
        super().__init__()
        self.layers, self.drop = layers, nn.Dropout(0.0)
        self.encoder = nn.Embedding(WORDS, WIDTH)
        self.rnn = getattr(nn, kind)(WIDTH, WIDTH, layers, dropout=0.0)
        self.decoder = nn.Linear(WIDTH, WORDS)
        self.decoder.weight = self.encoder.weight
        nn.init.uniform_(self.encoder.weight, -0.5, 0.5)
        self.decoder.bias.data.zero_()

    def forward(self, words, hidden):
        self.rnn.flatten_parameters()
        output, hidden = self.rnn(self.drop(self.encoder(words)), hidden)
        return F.log_softmax(self.decoder(self.drop(output)).view(-1, WORDS), dim=1), hidden

    def init_hidden(self, size):
        weight = next(self.parameters())
        return tuple(weight.new_zeros(self.layers, size, WIDTH) for _ in range(2))


def detached(hidden):
    return hidden.detach() if isinstance(hidden, torch.Tensor) else tuple(map(detached, hidden))


def in_columns(text, count):
    text = text.narrow(0, 0, text.size(0) // count * count)
    return text.view(count, -1).t().contiguous()


def setup(device):
    model, criterion = RNNModel("LSTM").to(device), nn.NLLLoss()
    text = in_columns(torch.tensor([i * i % WORDS for i in range(41)]).type(torch.int64), 3)
    hidden = model.init_hidden(3)

    def step(words, targets):
        nonlocal hidden
        model.zero_grad()
        output, hidden = model(words, hidden)
        hidden = detached(hidden)
        loss = criterion(output, targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        for p in model.parameters():
            p.data.add_(p.grad, alpha=-2.0)
        return loss

    starts = range(0, text.size(0) - 1, SPAN)
    return model, step, [(text[i : i + SPAN], text[i + 1 : i + 1 + SPAN].view(-1)) for i in starts]


def evaluate(model, batch):
    word, hidden, words = batch[0][:1, :1].clone(), model.init_hidden(1), []
    with torch.no_grad():
        for _ in range(3):
            output, hidden = model(word, hidden)
            weights = output.squeeze().div(0.8).exp().cpu()
            chosen = torch.multinomial(weights.eq(weights.max()).float(), 1)[0]
            word.fill_(chosen)
            words.append(list(range(WORDS))[chosen])
    return torch.Tensor(words).long(), weights

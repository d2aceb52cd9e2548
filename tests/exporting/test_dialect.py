"""Models in PyTorch's spellings, in onnxruntime."""

import math

import numpy as np
import pytest
from exporting.running import Exported

import pullback.torch as torch
from pullback.torch import nn
from pullback.torch.nn import functional as F

pytestmark = pytest.mark.peers

BOTH = {0: "batch", 1: "length"}


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix = nn.Embedding(20, 8), nn.Linear(8, 24)
        self.recurrent, self.head = nn.LSTM(8, 4, batch_first=True), nn.Linear(4, 3)

    def forward(self, tokens):
        batch, length = tokens.size()
        x = self.words(tokens) + torch.arange(0, length, dtype=torch.long).view(1, -1, 1) / length
        q, k, v = (y.view(batch, length, 2, 4).transpose(1, 2) for y in self.mix(x).split(8, dim=2))
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(torch.tril(torch.ones(length, length)) == 0, float("-inf"))
        x = (F.softmax(scores, dim=-1) @ v).transpose(1, 2).contiguous().view(batch, length, 8)
        start = x.new_zeros(1, x.size(0), 4)
        x, _ = self.recurrent(torch.cat([x[:, :1].expand(-1, 1, -1), x], 1), (start, start))
        return self.head(x[:, -1]).log_softmax(1), x.std(1), x.max(1).indices, x.flatten(0, 1)


def test_a_module_with_a_dynamic_batch_and_length():
    torch.manual_seed(0)
    model = Exported(Tagger().eval(), (torch.randint(20, (2, 5)),), {0: BOTH})
    for shape in [(2, 5), (1, 1), (3, 9)]:
        model.check(torch.randint(20, shape))


def test_a_gradient_by_autograd_through_distributions():
    def force(x):
        prior = torch.distributions.MultivariateNormal(torch.zeros(2), torch.eye(2) + 0.5)
        energy = prior.log_prob(x).mean() + torch.distributions.Normal(x, 2).entropy().sum()
        return torch.autograd.grad(energy, x)[0]

    model = Exported(force, (torch.randn(4, 2, requires_grad=True),), {0: {0: "batch"}})
    x = np.float32([[1, 2], [0, -1], [3, 3]])
    np.testing.assert_allclose(model(x)[0], -x @ np.linalg.inv(np.eye(2) + 0.5) / 3, rtol=1e-5)

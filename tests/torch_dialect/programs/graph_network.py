"""Graph convolution and attention over a list of edges."""

import math

import torch
import torch.nn.functional as F
from torch.nn.modules.module import Module
from torch.nn.parameter import Parameter


class GraphConvolution(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = Parameter(torch.FloatTensor(inputs, outputs))
        self.register_parameter("bias", None)
        self.attention = Parameter(torch.Tensor(2 * outputs))
        bound = 1.0 / math.sqrt(self.weight.size(1))
        for p in self.parameters():
            p.data.uniform_(-bound, bound)

    def forward(self, x, edges):
        source, target = edges
        x, nodes = torch.mm(x, self.weight), x.size(0)
        degree = x.new_ones(nodes).scatter_add_(0, target, x.new_ones(target.numel()))
        score = F.leaky_relu(torch.cat([x[source], x[target]], -1) @ self.attention, 0.2)
        peak = score.new_zeros(nodes).scatter_reduce(0, target, score, "amax", include_self=False)
        weight = (score - peak[target]).exp()
        weight = weight / torch.zeros(nodes).index_add(0, target, weight)[target]
        messages = x.index_select(0, source) * (weight * degree.pow(-0.5)[source]).unsqueeze(-1)
        return x + torch.zeros_like(x).index_add_(0, target, messages)


def setup(device):
    model = torch.nn.ModuleList([GraphConvolution(4, 5), GraphConvolution(5, 3)]).to(device)
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.05, weight_decay=5e-4)
    labelled = torch.LongTensor(range(5))

    def step(x, edges, labels):
        optimizer.zero_grad()
        output = F.log_softmax(model[1](F.elu(model[0](x, edges)), edges), dim=1)
        loss = F.nll_loss(output[labelled], labels[labelled])
        loss.backward()
        optimizer.step()
        return loss

    graph = torch.randn(7, 4), torch.randint(7, (2, 15)), torch.randint(3, (7,))
    return model, step, [graph] * 3


def evaluate(model, batch):
    x, edges, labels = batch
    predicted = model[1](model[0](x, edges), edges).max(1)[1].type_as(labels)
    return predicted.eq(labels).double().sum() / len(labels), x.masked_select(x > 1)

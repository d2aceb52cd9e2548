"""Actor-critic on recorded episodes of a walk."""

from collections import namedtuple

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical, Normal

Saved = namedtuple("Saved", ["log_prob", "entropy", "value"])
EPS = np.finfo(np.float32).eps.item()


def layer_init(layer, std=2**0.5):
    torch.nn.init.orthogonal_(layer.weight, std)
    torch.nn.init.constant_(layer.bias, 0.0)
    return layer


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = layer_init(nn.Linear(3, 8))
        self.action_head, self.value_head = layer_init(nn.Linear(8, 2), 0.5), nn.Linear(8, 1)
        self.log_std = nn.Parameter(torch.zeros(1))
        self.saved = []

    def forward(self, x):
        x = torch.tanh(self.body(x))
        return F.softmax(self.action_head(x), dim=-1), self.value_head(x)

    def act(self, state, action=None):
        chances, value = self(state)
        choice = Categorical(chances)
        action = choice.sample() if action is None else action
        self.saved.append(Saved(choice.log_prob(action), choice.entropy(), value))
        return action


def episode(model):
    state, states, actions, returns = np.zeros(3), [], [], [0.0]
    for _ in range(3):
        states.append(torch.from_numpy(state).float())
        actions.append(model.act(states[-1]).item())
        state = np.roll(state, 1) + actions[-1] - 0.3
    del model.saved[:]
    for action in actions[::-1]:
        returns.insert(0, action + 0.5 + 0.9 * returns[0])
    return torch.stack(states), torch.tensor(actions), torch.tensor(returns[:-1])


def setup(device):
    model = Policy().to(device)
    optimizer = torch.optim.RMSprop(model.parameters(), lr=3e-3, eps=1e-4)

    def step(states, actions, returns):
        for state, action in zip(states, actions):
            model.act(state, action)
        returns, losses = (returns - returns.mean()) / (returns.std() + EPS), []
        for (log_prob, entropy, value), gain in zip(model.saved, returns):
            losses.append(-log_prob * (gain - value.detach().squeeze()) - 0.01 * entropy)
            losses.append(F.smooth_l1_loss(value, gain.unsqueeze(0)))
            losses.append(-0.1 * Normal(value, model.log_std.exp()).log_prob(gain).sum())
        optimizer.zero_grad()
        loss = torch.stack(losses).sum()
        loss.backward()
        optimizer.step()
        del model.saved[:]
        return loss

    return model, step, [episode(model) for _ in range(3)]

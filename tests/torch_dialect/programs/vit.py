"""A vision transformer, with a running average of its weights and a scaled loss."""

import copy
from collections import OrderedDict

import torch
import torch.nn as nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn


class ViT(nn.Module):
    def __init__(self, width=8, classes=5):
        super().__init__()
        self.patches = nn.Conv2d(2, width, kernel_size=2, stride=2)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.empty(1, 5, width).normal_(std=0.2))
        nn.init.trunc_normal_(self.cls_token, std=0.2)
        self.norm, self.qkv = nn.LayerNorm(width, eps=1e-6), nn.Linear(width, width * 3, bias=False)
        self.gain = nn.Parameter(0.5 * torch.ones(width))
        self.attention = nn.MultiheadAttention(width, 2, batch_first=True)
        self.head = nn.Sequential(OrderedDict(act=nn.GELU(), skip=nn.Identity()))
        self.head.add_module("linear", nn.Linear(width, classes))

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat((self.cls_token.repeat(x.shape[0], 1, 1), x), dim=1)
        x += self.positions[:, : x.size(1)]
        B, N, C = x.shape
        q, k, v = self.qkv(self.norm(x)).reshape(B, N, 3, 2, C // 2).permute(2, 0, 3, 1, 4)
        weights = (torch.einsum("b h i d, b h j d -> b h i j", q, k) * C**-0.5).softmax(dim=-1)
        x = x + self.gain * torch.matmul(weights, v).transpose(1, 2).reshape(B, N, C)
        return self.head(self.attention(x[:, :1], x, x, need_weights=False)[0][:, 0])


def setup(device):
    net = ViT().to(device, memory_format=torch.channels_last)
    shadow = copy.deepcopy(net).requires_grad_(False)
    average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(0.5))
    optimizer = torch.optim.SGD(net.parameters(), 0.2, momentum=0.9, nesterov=True)
    scaler = torch.amp.GradScaler(device.type, growth_interval=2)

    def step(images, labels):
        with torch.autocast(device.type, dtype=torch.bfloat16, enabled=images.is_cuda):
            soft = torch.zeros(len(labels), 5).scatter_(1, labels.unsqueeze(1), 0.9) + 0.02
            loss = torch.sum(-soft * net(images).log_softmax(-1), dim=-1).mean()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        average.update_parameters(net)
        for slow, fast in zip(shadow.parameters(), net.parameters()):
            slow.detach().mul_(0.7).add_(fast.detach(), alpha=0.3)
        return loss

    model = nn.ModuleList([net, shadow, average])
    return model, step, [(torch.randn(3, 2, 4, 4), torch.randint(5, (3,))) for _ in range(3)]


def evaluate(model, batch):
    images, labels = batch
    outputs = [net(images) for net in model]
    best = outputs[0].topk(2, 1, True, True)[1].t()
    correct = best.eq(labels.view(1, -1).expand_as(best))
    return *outputs, correct[:2].reshape(-1).float().sum(0, keepdim=True).mul_(100.0 / len(labels))

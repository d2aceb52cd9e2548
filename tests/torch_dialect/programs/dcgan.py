"""A convolutional GAN, whose critic has a spectral norm and a gradient penalty."""

import torch
import torch.nn as nn
import torch.nn.parallel
import torch.optim as optim
from torch.autograd import Variable


def weights_init(m):
    classname = m.__class__.__name__
    if classname.find("Conv") != -1:
        torch.nn.init.normal_(m.weight, 0.0, 0.2)
    elif classname.find("BatchNorm") != -1:
        m.weight.data.normal_(1.0, 0.02)
        m.bias.data.fill_(0)


class Net(nn.Module):
    def __init__(self, *layers, ngpu=0):
        super().__init__()
        self.ngpu, self.main = ngpu, nn.Sequential(*layers)

    def forward(self, input):
        if input.is_cuda and self.ngpu > 1:
            return nn.parallel.data_parallel(self.main, input, range(self.ngpu))
        return self.main(input)


def setup(device):
    generator = Net(
        nn.ConvTranspose2d(3, 4, 2, 1, 0, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(True),
        nn.ConvTranspose2d(4, 1, 4, 2, 1, bias=False),
        nn.Tanh(),
    )
    critic = Net(
        nn.Conv2d(1, 4, 4, 2, 1, bias=False),
        nn.LeakyReLU(0.2, inplace=True),
        nn.utils.spectral_norm(nn.Conv2d(4, 1, 2, 1, 0, bias=False)),
        nn.Sigmoid(),
    )
    model = nn.ModuleDict({"generator": generator, "critic": critic}).to(device).apply(weights_init)
    criterion = nn.BCELoss()
    for_critic = optim.Adam(critic.parameters(), lr=2e-3, betas=(0.5, 0.999))
    for_generator = optim.Adam(generator.parameters(), lr=2e-3, betas=(0.5, 0.999))

    def step(real, noise):
        critic.zero_grad()
        label = torch.full((real.size(0),), 1, dtype=real.dtype, device=device)
        real = Variable(real, requires_grad=True)
        verdict = critic(real).view(-1, 1).squeeze(1)
        (slope,) = torch.autograd.grad(verdict.sum(), real, create_graph=True)
        on_real = criterion(verdict, label) + slope.view(len(real), -1).norm(2, 1).pow(2).mean()
        on_real.backward()
        fake = generator(noise)
        label.fill_(0)
        on_fake = criterion(critic(fake.detach()).view(-1), label)
        on_fake.backward()
        for_critic.step()

        generator.zero_grad()
        label.fill_(1)
        fooling = criterion(critic(fake).view(-1), label)
        fooling.backward()
        for_generator.step()
        return on_real + on_fake + fooling

    batches = [(torch.rand(4, 1, 4, 4) * 2 - 1, torch.randn(4, 3, 1, 1)) for _ in range(3)]
    return model, step, batches

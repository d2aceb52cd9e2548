"""A variational autoencoder."""

import torch
import torch.utils.data
from torch import nn, optim
from torch.nn import functional as F


class VAE(nn.Module):
    def __init__(self, pixels=16, hidden=10, latent=3):
        super().__init__()
        self.pixels = pixels
        self.encoder = nn.Sequential(nn.Linear(pixels, hidden), nn.ReLU(True))
        self.to_moments = nn.Linear(hidden, 2 * latent)
        self.decoder = nn.Sequential(
            nn.Linear(latent, hidden), nn.Softplus(), nn.Linear(hidden, pixels), nn.Sigmoid()
        )

    def forward(self, x, noise=None):
        mu, logvar = self.to_moments(self.encoder(x.view(-1, self.pixels))).chunk(2, 1)
        std = logvar.mul(0.5).exp_()
        noise = torch.randn_like(std) if noise is None else noise
        return self.decoder(noise.mul(std).add_(mu)), mu, logvar


def setup(device):
    model = VAE().to(device)
    optimizer = optim.RAdam(model.parameters(), lr=1e-2)
    data = torch.utils.data.TensorDataset(torch.rand(12, 1, 4, 4), torch.randn(12, 3))

    def step(images, noise):
        optimizer.zero_grad()
        decoded, mu, logvar = model(images, noise)
        error = F.binary_cross_entropy(decoded, images.view_as(decoded), reduction="sum")
        divergence = -0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp())
        loss = (error + divergence) / images.size(0)
        loss.backward()
        optimizer.step()
        return loss

    return model, step, list(torch.utils.data.DataLoader(data, batch_size=4, shuffle=True))


@torch.no_grad()
def evaluate(model, batch):
    images, noise = batch
    decoded = model(images, noise)[0].view(images.size(0), 1, 4, 4)
    return torch.cat([images[:2], decoded[:2]]).cpu(), decoded.std(), decoded.flatten(1).max(1)[0]

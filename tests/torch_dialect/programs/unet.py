"""A U-Net on images of an odd size, with a Dice loss and a data set of its own."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import ConcatDataset, DataLoader, Dataset, random_split


class Blobs(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, i):
        image = np.random.default_rng(i).random((5, 7, 1))
        return {
            "image": torch.as_tensor(image.transpose((2, 0, 1)).copy()).float().contiguous(),
            "mask": (image[..., 0] * 3).astype(np.int64),
            "name": f"blob {i}",
        }


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(
            nn.ReflectionPad2d(1),
            nn.Conv2d(1, 3, 3, bias=False),
            nn.InstanceNorm2d(3, affine=True),
            nn.ReLU(inplace=True),
        )
        self.down = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(3, 4, 1), nn.GroupNorm(2, 4), nn.SiLU()
        )
        self.up = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        self.shuffle = nn.PixelShuffle(2)
        self.last = nn.Conv2d(8, 3, kernel_size=1)

    def forward(self, x):
        skip = self.first(x)
        deep = self.down(skip)
        x = torch.cat([self.up(deep), self.shuffle(deep)], 1)
        dy, dx = skip.size()[2] - x.size()[2], skip.size()[3] - x.size()[3]
        x = F.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])
        return self.last(torch.cat([skip, x], dim=1))


def dice(chances, truth):
    assert chances.size() == truth.size()
    shared = 2 * (chances * truth).sum(dim=(-1, -2))
    both = chances.sum(dim=(-1, -2)) + truth.sum(dim=(-1, -2))
    return ((shared + 1e-6) / (torch.where(both == 0, shared, both) + 1e-6)).mean()


def setup(device):
    model = UNet().to(device=device)
    optimizer = torch.optim.Adadelta(model.parameters(), foreach=True)
    data = ConcatDataset([Blobs(), Blobs()])
    training, _ = random_split(data, [6, 2], generator=torch.Generator().manual_seed(0))
    loader = DataLoader(training, shuffle=True, batch_size=2, pin_memory=False, drop_last=True)

    def step(images, masks):
        logits = model(images.to(device=device, dtype=torch.float32, non_blocking=True))
        truth = F.one_hot(masks, 3).permute(0, 3, 1, 2).float()
        loss = nn.CrossEntropyLoss()(logits, masks) + 1 - dice(F.softmax(logits, dim=1), truth)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return model, step, [(batch["image"], batch["mask"]) for batch in loader]


@torch.no_grad()
def evaluate(model, batch):
    large = F.interpolate(model(batch[0]), (8, 9), mode="bicubic")
    return large, large.argmax(dim=1)

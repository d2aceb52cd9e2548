"""A PyTorch script for MNIST, in which only the imports have changed.

    python examples/pytorch_mnist.py --epochs 3

To run it on PyTorch, write `torch` for `pullback.torch` in the three marked imports.
"""

import argparse

import pullback.torch as torch  # changed
import pullback.torch.nn.functional as F  # changed
from pullback.data import load_mnist
from pullback.torch import nn, optim  # changed


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 8, 5, stride=2)
        self.dropout = nn.Dropout(0.25)
        self.fc1 = nn.Linear(8 * 6 * 6, 64)
        self.fc2 = nn.Linear(64, 10)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv(x)), 2)
        x = self.dropout(x.view(x.size(0), -1))
        return F.log_softmax(self.fc2(F.relu(self.fc1(x))), dim=1)


def make_loader(images, labels, shuffle):
    data = torch.tensor(images).float().view(-1, 28, 28).unsqueeze(1).div(255).sub(0.13).div(0.31)
    dataset = torch.utils.data.TensorDataset(data, torch.tensor(labels, dtype=torch.long))
    return torch.utils.data.DataLoader(dataset, batch_size=64, shuffle=shuffle)


def train(model, device, loader, optimizer):
    model.train()
    for data, target in loader:
        data, target = data.to(device), target.to(device)
        optimizer.zero_grad()
        loss = F.nll_loss(model(data), target)
        loss.backward()
        optimizer.step()


def evaluate(model, device, loader):
    model.eval()
    loss, correct = 0, 0
    with torch.no_grad():
        for data, target in loader:
            data, target = data.to(device), target.to(device)
            output = model(data)
            loss += F.nll_loss(output, target, reduction="sum").item()
            pred = output.max(1, keepdim=True)[1]
            correct += pred.eq(target.view_as(pred)).sum().item()
    return loss / len(loader.dataset), correct / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser(description="Train a small network on 5,000 digits.")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--save", help="where to write the weights")
    args = parser.parse_args()

    torch.manual_seed(1)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    digits = load_mnist()
    train_loader, test_loader = make_loader(*digits[:2], True), make_loader(*digits[2:], False)
    model = Net().to(device)
    optimizer = optim.Adam(model.parameters(), lr=5e-3)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.7)
    for epoch in range(1, args.epochs + 1):
        train(model, device, train_loader, optimizer)
        loss, accuracy = evaluate(model, device, test_loader)
        print(f"Epoch {epoch}: test loss {loss:.4f}, accuracy {accuracy:.3f}")
        scheduler.step()
    if args.save:
        torch.save(model.state_dict(), args.save)


if __name__ == "__main__":
    main()

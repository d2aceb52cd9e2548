"""Trains one of the programs beside it, on PyTorch or through `python -m pullback.torch`.

Each has `setup(device)`, which gives a model, a training step and some batches. Some have
`evaluate(model, batch)` too. They are at tiny sizes, and take their noise with the batch.
"""

import argparse
import importlib
import os
import random

import numpy as np
import torch
import torch.backends.cudnn as cudnn

parser = argparse.ArgumentParser()
parser.add_argument("programs", nargs="+")
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--no-accel", action="store_true")
parser.add_argument("--compile", action="store_true")
parser.add_argument("--out", default=".")


def main():
    args = parser.parse_args()
    random.seed(args.seed)
    np.random.seed(args.seed)
    torch.manual_seed(args.seed)
    torch.cuda.manual_seed_all(args.seed)
    cudnn.benchmark, cudnn.deterministic = False, True
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.set_float32_matmul_precision("high")
    if not args.no_accel and torch.accelerator.is_available():
        device = torch.accelerator.current_accelerator()
    else:
        device = torch.device("mps" if torch.backends.mps.is_available() else "cpu")

    for name in args.programs:
        model, step, batches = importlib.import_module(name).setup(device)
        step = torch.compile(step) if args.compile else step
        path, start = os.path.join(args.out, f"{name}.pt"), 0
        if os.path.isfile(path):
            checkpoint = torch.load(path, map_location=device, weights_only=False)
            model.load_state_dict(checkpoint["model"])
            torch.set_rng_state(checkpoint["random"])
            start = checkpoint["args"].epochs
        for epoch in range(start, args.epochs):
            model.train()
            total = sum(step(*(x.to(device) for x in batch)).item() for batch in batches)
            print(f"{name} epoch {epoch}: loss {total / len(batches):.4f}")
        with open(path, "wb") as f:
            torch.save(
                {"model": model.state_dict(), "random": torch.get_rng_state(), "args": args}, f
            )


if __name__ == "__main__":
    main()

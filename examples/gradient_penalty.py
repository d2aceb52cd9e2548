"""Training on a loss that contains a gradient.

    python examples/gradient_penalty.py

A critic learns to score one cloud of points above another. Left alone it would do that by growing
ever steeper, so the loss also holds the slope at 1 between the clouds, as a Wasserstein GAN's does.
The gap between its mean scores then estimates the distance between the clouds, which is 5.
"""

import argparse

import numpy as np

import pullback as pb
from pullback import graph, nn

SHIFT = np.array([3.0, 4.0])


def train(steps=600, weight=100.0, rate=0.002, batch=128, seed=0, report=print):
    """Returns the critic's final gap and its mean slope."""
    pb.manual_seed(seed)
    critic = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 1))
    real = graph.placeholder(np.float32, (None, 2), "real")
    fake = graph.placeholder(np.float32, (None, 2), "fake")
    mix = graph.placeholder(np.float32, (None, 1), "mix")

    gap = pb.mean(critic(real)) - pb.mean(critic(fake))
    between = mix * real + (1 - mix) * fake
    (direction,) = graph.gradients(critic(between), between)
    slope = pb.sqrt(pb.sum(direction**2, axis=1))
    loss = weight * pb.mean((slope - 1) ** 2) - gap

    parameters = list(critic.parameters())
    gradients = graph.gradients(loss, parameters)  # this differentiates `direction` again
    updates = [graph.assign_add(p, -rate * g) for p, g in zip(parameters, gradients)]
    step = graph.Executor([gap, pb.mean(slope)], updates=updates)

    rng = np.random.default_rng(seed)
    recent = []
    for number in range(1, steps + 1):
        clouds = rng.normal(scale=0.5, size=(2, batch, 2))
        feeds = {real: clouds[0] + SHIFT / 2, fake: clouds[1] - SHIFT / 2}
        recent = [*recent[-19:], step.run({**feeds, mix: rng.random((batch, 1))})]
        if number % 100 == 0:
            report("step {}: gap {:.2f}, slope {:.2f}".format(number, *np.mean(recent, axis=0)))
    return np.mean(recent, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--weight", type=float, default=100.0, help="of the penalty; try 0")
    options = parser.parse_args()
    train(options.steps, options.weight)

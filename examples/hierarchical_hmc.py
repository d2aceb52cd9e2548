"""A hierarchical model, sampled by Hamiltonian Monte Carlo.

    python examples/hierarchical_hmc.py --plot schools.png

The data are Rubin's eight schools (1981): the effect of coaching on test scores in each, and its
standard error. The true effects scatter around a common mean, and the data say how widely. The log
density is written for one chain with `pb.stats`; `vmap` runs many, and `jit` compiles the whole
run, with its random draws, into one call.
"""

import argparse

import numpy as np

import pullback as pb
from pullback import stats

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
PRIOR_SCALE = 5.0
LEAPS, WARMUP, TARGET = 12, 300, 0.9  # the target is the share of proposals to accept


def parameters(position):
    """The mean, the spread and the effects, from coordinates that all have a scale of about 1.

    Sampled directly, the effects would be squeezed into a funnel wherever the spread is small.
    """
    mean, spread = PRIOR_SCALE * position[..., 0], np.exp(position[..., 1])
    return mean, spread, mean[..., None] + spread[..., None] * position[..., 2:]


def log_density(position):
    """Of the posterior, up to a constant. The spread's prior is the positive half of a Cauchy."""
    mean, spread, effects = parameters(position)
    return (
        stats.norm.logpdf(mean, 0, PRIOR_SCALE)
        + stats.cauchy.logpdf(spread, 0, PRIOR_SCALE)
        + position[1]  # the logarithm of the slope of exp
        + stats.norm.logpdf(position[2:]).sum()
        + stats.norm.logpdf(EFFECTS, effects, ERRORS).sum()
    )


density_and_slope = pb.vmap(pb.value_and_grad(log_density))


def transition(position, step, rng):
    """Moves every chain along one trajectory, or leaves it. Also gives the chance of moving."""
    momentum = rng.normal(size=position.shape)
    step = step * rng.uniform(0.5, 1.5, (len(position), 1))  # so that no trajectory is periodic

    def leap(_, state):
        position, momentum, _, slope = state
        momentum = momentum + step / 2 * slope
        position = position + step * momentum
        density, slope = density_and_slope(position)
        return position, momentum + step / 2 * slope, density, slope

    start = (position, momentum, *density_and_slope(position))
    end = pb.fori_loop(0, LEAPS, leap, start)
    before, after = (density - np.sum(p**2, axis=1) / 2 for _, p, density, _ in (start, end))
    chance = np.nan_to_num(np.exp(np.minimum(after - before, 0)))
    return np.where(rng.bernoulli(chance)[:, None], end[0], position), chance.mean()


@pb.jit
def sample(chains, draws, seed=0):
    """Positions of shape (draws, chains, 10), and the share of proposals accepted."""
    rng = pb.random.default_rng(seed)

    def turn(state, count):
        position, step = state
        position, chance = transition(position, step, rng)
        rate = np.where(count < WARMUP, 1 / np.sqrt(count + 1), 0)  # tuning stops after the warmup
        return (position, step * np.exp(rate * (chance - TARGET))), (position, chance)

    start = rng.normal(size=(chains, 2 + len(EFFECTS))), 0.1
    _, (positions, chances) = pb.scan(turn, start, pb.arange(WARMUP + draws))
    return positions[WARMUP:], chances[WARMUP:].mean()


def plot(spread, effects, path):
    """The posterior of the spread, and how far each school is drawn toward the others."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.hist(spread.ravel(), bins=60, range=(0, 20), density=True)
    left.set(xlabel="spread of the effects", ylabel="posterior density")
    schools = np.arange(1, len(EFFECTS) + 1)
    right.errorbar(schools - 0.1, EFFECTS, ERRORS, fmt="o", label="measured")
    right.errorbar(
        schools + 0.1, effects.mean((0, 1)), effects.std((0, 1)), fmt="o", label="pooled"
    )
    right.set(xlabel="school", ylabel="effect")
    right.legend()
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--chains", type=int, default=32)
    parser.add_argument("--draws", type=int, default=2000, help="for each chain")
    parser.add_argument("--plot", default="schools.png", help="where to write the picture")
    args = parser.parse_args()
    positions, accepted = sample(args.chains, args.draws)
    mean, spread, effects = parameters(positions)
    print(f"{mean.size:,} draws, {accepted:.0%} accepted")
    for name, x in (("mean", mean), ("spread", spread), ("school 1", effects[..., 0])):
        print(f"{name:9} {x.mean():5.2f} ± {x.std():.2f}")
    plot(spread, effects, args.plot)

"""Weak scaling on MPI: rows a second on `mlp`, with 512 rows and one thread for each rank.

python -m benchmarks.scaling --ranks 2
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

WIDTHS = (784, 512, 256, 128, 10)
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_rank(rows, steps):
    """Prints the median seconds of a step, as rank 0 sees it."""
    import pullback as pb
    from pullback import distributed, nn

    pb.manual_seed(0)
    layers = [x for pair in itertools.pairwise(WIDTHS) for x in (nn.Linear(*pair), nn.ReLU())]
    model = nn.Sequential(*layers[:-1])
    optimizer = pb.optim.SGD(model.parameters(), lr=0.01)

    @pb.jit
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    step = distributed.data_parallel(step, model, optimizer)
    rng, total = np.random.default_rng(0), rows * distributed.world_size()
    x, y = rng.standard_normal((total, WIDTHS[0]), np.float32), rng.integers(WIDTHS[-1], size=total)
    times = []
    for _ in range(steps + 3):
        start = time.perf_counter()
        step(x, y).item()
        times.append(time.perf_counter() - start)
    print(statistics.median(times[3:]))


def launch(ranks, rows, steps):
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    mpiexec = shutil.which("mpiexec", path=places) or sys.exit("mpiexec is missing.")
    worker = [sys.executable, "-m", "benchmarks.scaling", "--as-rank"]
    command = [mpiexec, "-n", str(ranks), *worker, f"--rows={rows}", f"--steps={steps}"]
    return float(subprocess.check_output(command, env={**os.environ, **ONE_THREAD}))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rows", type=int, default=512, help="for each rank")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each job takes")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_rank:
        return run_rank(args.rows, args.steps)
    rounds = [
        [launch(ranks, args.rows, args.steps) for ranks in (1, args.ranks)]
        for _ in range(args.rounds)
    ]
    one, many = map(statistics.median, zip(*rounds))
    result = {"ranks": args.ranks, "one_rank_ms": 1e3 * one, "all_ranks_ms": 1e3 * many}
    print(json.dumps({**result, "speedup": args.ranks * one / many}))


if __name__ == "__main__":
    main()

import pickle
import subprocess
import sys

import numpy as np
import pytest

import pullback as pb
from pullback import nn

SCRIPT = """
import multiprocessing, sys
import joblib, numpy as np, pullback as pb

@pb.jit
def total(model, x):
    return pb.tanh(model(x)).sum().detach()

if __name__ == "__main__":
    pb.set_num_threads(2)
    model, x = pb.nn.Linear(256, 256), pb.randn(256, 256)
    expected = total(model, x).item()  # the thread pool is running before any fork
    if sys.argv[1] == "joblib":
        results = joblib.Parallel(2)(joblib.delayed(total)(model, x) for _ in range(2))
    else:
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            results = pool.starmap(total, [(model, x)] * 2)
    print([result.item() for result in [*results, total(model, x)]] == [expected] * 3)
"""


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("fork", marks=pytest.mark.skipif(sys.platform != "linux", reason="no fork")),
        pytest.param("spawn", marks=pytest.mark.slow),
        pytest.param("joblib", marks=pytest.mark.slow),
    ],
)
def test_a_pool_runs_compiled_functions_on_modules(kind, tmp_path):
    script = tmp_path / "pool.py"
    script.write_text(SCRIPT)
    result = subprocess.run([sys.executable, script, kind], capture_output=True, timeout=120)
    assert result.stdout.strip() == b"True", result.stderr.decode()


def test_a_pickled_model_optimizer_and_schedule_stay_connected():
    def train(model, optimizer, schedule):
        optimizer.zero_grad()
        (model(np.ones((1, 2))) ** 2).sum().backward()
        optimizer.step()
        schedule.step()
        return model.weight.tolist()

    model = nn.Linear(2, 2)
    optimizer = pb.optim.Adam(model.parameters())
    parts = model, optimizer, pb.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    train(*parts)
    twins = pickle.loads(pickle.dumps(parts))
    assert [train(*twins), train(*twins)] == [train(*parts), train(*parts)]

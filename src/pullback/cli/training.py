"""A training run that can stop after any step and carry on later, to the same bits."""

import math
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pullback import distributed, ops, random
from pullback.cli.examples import Examples
from pullback.cli.models import ModelName, OptimizerName, make_model, make_optimizer
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor
from pullback.data import DataLoader
from pullback.nn import functional as F
from pullback.random import manual_seed
from pullback.staging.function import jit
from pullback.tools.checkpoint import load

MAX_CLASSES = 10_000
_TEST_BATCH = 500


class Run:
    """A model, its optimizer, and how far training has come.

    Attributes:
        history: For each finished epoch, its "epoch", "loss", "test_accuracy" and "seconds".
    """

    def __init__(
        self,
        data: Examples,
        model: ModelName,
        optimizer: OptimizerName,
        batch_size: int,
        seed: int,
    ) -> None:
        classes = int(max(data.train_labels.max(), data.test_labels.max())) + 1
        if classes > MAX_CLASSES:
            raise ValueError(
                f"A label is {classes - 1:,}, but the limit is {MAX_CLASSES:,} classes."
            )
        manual_seed(seed)
        self.data = data
        self.model = make_model(model, data.train_inputs.shape[1:], classes)
        self.optimizer = make_optimizer(optimizer, self.model)
        self.loader = DataLoader(data[:2], batch_size, shuffle=True)
        self.history: list[dict[str, Any]] = []
        self._epoch = _fresh_epoch()
        # What a checkpoint must share with this run for the one to continue the other.
        checksum = zlib.crc32(data.train_labels.data, zlib.crc32(data.train_inputs.data))
        kind = "images" if data.train_inputs.ndim == 3 else "rows"
        self._options = {
            "--data": f"({len(data.train_inputs):,} {kind} with CRC {checksum:08x})",
            "--model": model.value,
            "--optimizer": optimizer.value,
            "--batch-size": batch_size,
            "--seed": seed,
        }
        self._step, self._logits = self._eager_step, self._eager_logits

    def start(self, lr: float | None, eager: bool) -> None:
        """Brings all ranks to the state of rank 0, and readies the step."""
        distributed.synchronize(self)
        if lr is not None:
            self.optimizer.param_groups[0]["lr"] = lr
        if not eager:
            self._step, self._logits = jit(self._step), jit(self._logits)
        self._step = distributed.data_parallel(self._step, self.model, self.optimizer)

    def _eager_logits(self, inputs: Any) -> Tensor:
        x = ops.astype(inputs, np.float32)[:, None]
        return self.model(x / 255 if inputs.dtype == np.uint8 else x)

    def _eager_step(self, inputs: Tensor, labels: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self._eager_logits(inputs), labels)
        loss.backward()
        self.optimizer.step()
        return loss

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """The model's scores for each example and class."""
        parts = [inputs[i : i + _TEST_BATCH] for i in range(0, len(inputs), _TEST_BATCH)]
        with no_grad():
            return np.concatenate([self._logits(part).numpy() for part in parts])

    def steps(self) -> Iterator[float]:
        """Trains through the rest of this epoch, and yields the share done after each step.

        The run may be saved at any yield. After the last one, the epoch joins `history`.
        """
        epoch, size = self._epoch, len(self.data.train_labels)
        began = time.perf_counter() - epoch["seconds"]
        for inputs, labels in self.loader:
            with np.errstate(all="ignore"):  # the check below says more than NumPy's warnings
                loss = self._step(inputs, labels).item()
            if not math.isfinite(loss):
                raise FloatingPointError(
                    f"The loss became {loss} in epoch {len(self.history) + 1}. Try a lower --lr."
                )
            epoch["images"] += len(labels)
            epoch["loss"] += loss * len(labels)
            epoch["seconds"] = time.perf_counter() - began
            yield epoch["images"] / size
        self.history.append(
            {
                "epoch": len(self.history) + 1,
                "loss": epoch["loss"] / size,
                "test_accuracy": self._test_accuracy(),
                "seconds": time.perf_counter() - began,
            }
        )
        self._epoch = _fresh_epoch()

    def _test_accuracy(self) -> float:
        inputs, labels = map(distributed.shard, self.data[2:])
        right = np.sum(self.logits(inputs).argmax(axis=1) == labels) if len(labels) else 0
        return distributed.all_reduce(np.int64(right)).item() / len(self.data.test_labels)

    def _parts(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "optimizer": self.optimizer,
            "loader": self.loader,
            "generator": random.default_generator,
        }

    def state_dict(self) -> dict[str, Any]:
        states = {name: part.state_dict() for name, part in self._parts().items()}
        return {**states, "options": self._options, "history": self.history, "epoch": self._epoch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.history, self._epoch = state["history"], state["epoch"]

    def resume(self, path: Path) -> None:
        """Continues from a checkpoint, or says why it belongs to another run."""
        state = load(path)
        is_ours = isinstance(state, dict) and state.keys() == self.state_dict().keys()
        if not (is_ours and isinstance(state["options"], dict)):
            raise ValueError(f"{path} was not written by `pullback train`. Name another file.")
        for option, value in self._options.items():
            if (saved := state["options"].get(option)) != value:
                raise ValueError(
                    f"{path} holds a run with {option} {saved}, not {value}. Pass the same "
                    f"{option}, or name another file."
                )
        try:
            self.load_state_dict(state)
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None


def _fresh_epoch() -> dict[str, Any]:
    """An epoch's sums so far."""
    return {"images": 0, "loss": 0.0, "seconds": 0.0}

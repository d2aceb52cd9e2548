"""`pullback train`: its options, what it prints, and how it stops."""

import contextlib
import json
import math
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.console import Console
from rich.progress import Progress
from typer import Option

from pullback import distributed
from pullback.cli.examples import load_examples
from pullback.cli.models import ModelName, OptimizerName
from pullback.cli.training import Run
from pullback.tools.checkpoint import save

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value} is not a positive number.")
    return value


def train(
    data: Annotated[
        str, Option(help="sample, mnist, fashion-mnist, a folder of IDX files, a .csv or a .npz.")
    ] = "sample",
    label: Annotated[str | None, Option(help="The table's column to predict.")] = None,
    ignore: Annotated[
        list[str] | None, Option(help="A column to leave out. It may be given again.")
    ] = None,
    model: Annotated[ModelName, Option(help="The network.")] = ModelName.MLP,
    epochs: Annotated[int, Option(min=1, help="Epochs in all, with those resumed.")] = 10,
    batch_size: Annotated[int, Option(min=1, help="Examples in a step, over all ranks.")] = 128,
    optimizer: Annotated[OptimizerName, Option(help="The update rule.")] = OptimizerName.ADAM,
    lr: Annotated[
        float | None,
        Option(callback=_positive, help="The learning rate; by default 0.001, or 0.1 for sgd."),
    ] = None,
    seed: Annotated[int, Option(help="Sets the starting weights and the shuffling.")] = 0,
    eager: Annotated[bool, Option("--eager", help="Do not compile the step.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object an epoch.")] = False,
    checkpoint: Annotated[
        Path | None,
        Option(dir_okay=False, help="Save here each epoch and on Ctrl-C; resume if it exists."),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(dir_okay=False, help="Draw learning curves, confusions and the worst mistakes."),
    ] = None,
) -> None:
    """Train a classifier of images or table rows, by default on a packaged sample of MNIST."""
    try:
        is_first = distributed.rank() == 0
    except RuntimeError as error:
        raise SystemExit(f"Error: {error}") from None
    if not is_first:
        checkpoint = plot = None  # rank 0 alone touches these files
    try:
        _check_outputs(checkpoint, plot)
        examples = load_examples(data, label, ignore or (), _note)
        run = Run(examples, model, optimizer, batch_size, seed)
        if checkpoint and checkpoint.exists():
            run.resume(checkpoint)
            _note(f"Resuming from {checkpoint}, with {len(run.history)} of {epochs} epochs done.")
        run.start(lr, eager)
        if stopped_by := _fit(run, epochs, checkpoint, as_json):
            _note(f"Stopped. Run again to resume from {checkpoint}." if checkpoint else "Stopped.")
            raise typer.Exit(128 + stopped_by)
        if plot:
            from pullback.cli.plot import figure

            images, labels = run.data[2:]
            figure(run.history, images, labels, run.logits(images)).savefig(plot)
    except BrokenPipeError:
        raise  # as under `| head`, where there is nothing to report
    except (OSError, ValueError, FloatingPointError) as error:
        _fail(error)
    except KeyboardInterrupt:
        distributed.abort(128 + signal.SIGINT)


def _check_outputs(checkpoint: Path | None, plot: Path | None) -> None:
    """Finds out before training that its results could not be written."""
    for path in filter(None, (checkpoint, plot)):
        try:
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error.strerror}.") from None
    if plot:
        if checkpoint and plot.resolve() == checkpoint.resolve():
            raise ValueError(f"--plot would overwrite the checkpoint {checkpoint}.")
        if not find_spec("matplotlib"):
            raise ValueError("--plot needs Matplotlib: pip install matplotlib")
        from pullback.cli.plot import check_format

        check_format(plot)


def _fit(run: Run, epochs: int, checkpoint: Path | None, as_json: bool) -> int:
    """Trains until that many epochs are done. Returns the signal that stopped it sooner, or 0."""
    console = Console(stderr=True)
    hidden = distributed.rank() > 0 or not console.is_terminal
    with _deferred_signals() as stop_requested:
        for epoch in range(len(run.history) + 1, epochs + 1):
            stopped_by, title = 0, f"Epoch {epoch:>{len(str(epochs))}}/{epochs}"
            with Progress(console=console, transient=True, disable=hidden) as progress:
                bar = progress.add_task(title, total=1)
                for share in run.steps():
                    progress.update(bar, completed=share)
                    if stopped_by := stop_requested():
                        break
            if checkpoint:
                save(run, checkpoint)
            if stopped_by:
                return stopped_by
            if distributed.rank() == 0:
                line = "  loss {loss:.4f}  test accuracy {test_accuracy:.2%}  {seconds:.2f} s"
                result = run.history[-1]
                typer.echo(json.dumps(result) if as_json else title + line.format(**result))
    return 0


@contextlib.contextmanager
def _deferred_signals() -> Iterator[Callable[[], int]]:
    """Holds Ctrl-C and SIGTERM back, so that they never land in the middle of a step.

    It yields a function that gives the signal that any rank has received, or 0.
    """
    received = 0

    def receive(number: int, frame: object) -> None:
        nonlocal received
        if received == number == signal.SIGINT:
            raise KeyboardInterrupt
        received = number

    def on_any_rank() -> int:
        alone = distributed.world_size() == 1
        return received if alone else distributed.all_reduce(received, "max").item()

    previous = [signal.signal(number, receive) for number in _STOP_SIGNALS]
    try:
        yield on_any_rank
    finally:
        for number, handler in zip(_STOP_SIGNALS, previous):
            signal.signal(number, handler)


def _note(message: str) -> None:
    if distributed.rank() == 0:
        typer.echo(message, err=True)


def _fail(error: Exception) -> NoReturn:
    rank = distributed.rank()
    if rank > 0:
        time.sleep(3)  # if rank 0 has the same error, it reports it and ends the job meanwhile
    where = f" on rank {rank}" if rank else ""
    typer.echo(f"Error{where}: {' '.join(str(error).splitlines())}", err=True)
    distributed.abort(1)

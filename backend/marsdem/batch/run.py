"""Running a batch's tasks, one after another or on a Dask cluster."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from marsdem.batch.plan import Task
from marsdem.errors import MarsDEMError, MissingExtraError
from marsdem.options import Options
from marsdem.prediction import job

CONNECT_TIMEOUT_S = 15


@dataclass(frozen=True)
class Outcome:
    """``status`` is done, skipped or failed."""

    image: str
    status: str
    layers: dict[str, str] = field(default_factory=dict)
    message: str = ""


def run_task(task: Task, output: Path, options: Options, retries: int) -> Outcome:
    """Predict one image unless that is done. A failure is an outcome, so that the rest of the batch goes on."""
    message = ""
    for attempt in range(retries + 1):
        time.sleep(attempt)
        try:
            prediction = job.run(task.image, output, options, neighbours=task.neighbours, reuse=True)
        except (MarsDEMError, OSError, MemoryError) as error:
            message = str(error) or "The machine ran out of memory: use fewer --threads."
            continue
        layers = {name: str(path) for name, path in prediction.layers.items()}
        return Outcome(task.image, "skipped" if prediction.is_reused else "done", layers, " ".join(prediction.notes))
    return Outcome(task.image, "failed", message=message)


def outcomes(
    tasks: Sequence[Task], output: Path, options: Options, retries: int, scheduler: str | None
) -> Iterator[Outcome]:
    """Each task's outcome as it arrives. A cluster's workers need MarsDEM, and the same paths."""
    # Workers have their own working folders.
    files = {name: Path(value) for name in ("model", "reference", "seam_map") if (value := getattr(options, name))}
    options = replace(options, **{name: str(path.absolute()) for name, path in files.items() if path.exists()})  # type: ignore[arg-type]
    if scheduler is None:
        yield from (run_task(task, output, options, retries) for task in tasks)
        return
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise MissingExtraError("cluster", "Running on a cluster") from error
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise MarsDEMError(f"No Dask scheduler answers at {scheduler}: start one, or check its address.") from error
    with client:
        waiting = {client.submit(run_task, task, output, options, retries, pure=False): task for task in tasks}
        for future in as_completed(waiting):
            task = waiting.pop(future)
            try:
                yield future.result()
            except Exception as error:  # Workers that keep dying on this image, or that lack MarsDEM.
                yield Outcome(
                    task.image, "failed", message=f"The cluster could not run it ({error}): see the workers' logs."
                )
            future.release()

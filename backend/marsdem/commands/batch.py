"""``marsdem batch``."""

from __future__ import annotations

import argparse
import itertools
import json
import sys
from dataclasses import asdict
from pathlib import Path

from marsdem.batch.mosaic import build_mosaics
from marsdem.batch.plan import find_images, plan
from marsdem.batch.run import Outcome, outcomes
from marsdem.commands.predict import add_options, chosen_options
from marsdem.files import publishing
from marsdem.models.store.resolve import model_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="images, folders of them, or .txt lists")
    add_options(parser, without=("bounds", "seam_map"))
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler; by default images run here, in turn")
    parser.add_argument(
        "--retries", type=int, choices=range(10), default=1, metavar="N", help="more tries after a failure"
    )


def run(arguments: argparse.Namespace) -> int:
    options, output = chosen_options(arguments), Path(arguments.output).absolute()
    model_file(options.model)  # A wrong name fails once, and a download happens once.
    tasks, refused = plan(find_images(arguments.sources, options.reference), options.pixel_size)
    results, total = [], len(tasks) + len(refused)
    failures = (Outcome(image, "failed", message=message) for image, message in refused.items())
    for outcome in itertools.chain(failures, outcomes(tasks, output, options, arguments.retries, arguments.scheduler)):
        results.append(outcome)
        if arguments.json:
            arguments.on_event({"event": "image", "fraction": len(results) / total, **asdict(outcome)})
        else:
            print(f"[{len(results)}/{total}] {outcome.status}: {outcome.image} {outcome.message}", file=sys.stderr)
    mosaics, notes = build_mosaics([outcome for outcome in results if outcome.layers], output)
    counts = {status: sum(outcome.status == status for outcome in results) for status in ("done", "skipped", "failed")}
    summary = {**counts, "mosaics": [str(path) for path in mosaics], "notes": notes}
    with publishing(report := output / "batch-report.json") as draft:
        draft.write_text(json.dumps({**summary, "images": [asdict(outcome) for outcome in results]}, indent=1))
    if arguments.json:
        arguments.on_event({"event": "done", **summary, "report": str(report)})
    else:
        print(*notes, ", ".join(f"{count} {status}" for status, count in counts.items()), sep="\n", file=sys.stderr)
        print(*mosaics, report, sep="\n")
    return int(counts["failed"] > 0)

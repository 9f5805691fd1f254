"""`load` and `predict`: a run's models, on new slides."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import torch

from milbench.console import say, warn
from milbench.data.feature_folder import FeatureFolder
from milbench.errors import Problems, count, some
from milbench.files import write_together
from milbench.inference.bags import make_bags
from milbench.inference.destinations import destination
from milbench.inference.embeddings import embedding_file
from milbench.inference.loading import load_models
from milbench.inference.models import Ensemble
from milbench.inference.patients import Patients
from milbench.inference.run_folder import RunFolder, narrowed
from milbench.inference.scoring import Scorer, sound_bags
from milbench.reporting.write import as_csv

PATCHES_FOR_THREADS = 256  # on smaller bags, threads only wait for each other


def load(
    folder: str | Path,
    aggregator: str,
    *,
    encoder: str | None = None,
    fold: int | None = None,
    seed: int | None = None,
    draw: int | None = None,
    plugins: Sequence[str | Path] = (),
    device: str = "auto",
) -> Ensemble:
    """The trained models of one row of a run's table, as a list. `fold`, `seed` and `draw` narrow it."""
    run = RunFolder(folder)
    return load_models(run, narrowed(run.row(aggregator, run.encoder(encoder)), fold, seed, draw), plugins, device)


def predict(
    folder: str | Path,
    aggregator: str,
    features: str | Path,
    out: str | Path | None = None,
    *,
    encoder: str | None = None,
    fold: int | None = None,
    seed: int | None = None,
    draw: int | None = None,
    patients: str | Path | None = None,
    own_ids: bool = False,
    embeddings: str | Path | None = None,
    skip_bad: bool = False,
    plugins: Sequence[str | Path] = (),
    device: str = "auto",
    threads: int | None = None,
) -> pd.DataFrame:
    """Scores every slide in `features`, or every patient if the run did. The frame is that of the CSV file `out`."""
    run, features, problems = RunFolder(folder), Path(features).expanduser(), Problems()
    owners = Patients(run, patients, own_ids)
    inputs = [features, owners.file, *run.inputs()]
    if threads is not None and threads < 1:
        problems.add(f"--threads must be 1 or more, not {threads}.")
    with problems.collect():
        table, matrices = destination(out, [".csv"], inputs), destination(embeddings, [".h5", ".hdf5"], inputs)
    with problems.collect():
        bags = make_bags(FeatureFolder(features), owners, problems)
    with problems.collect():
        ensemble = load(
            folder, aggregator, encoder=encoder, fold=fold, seed=seed, draw=draw, plugins=plugins, device=device
        )
    problems.raise_any()

    with ExitStack() as held:
        for path in filter(None, (table, matrices)):
            path.parent.mkdir(parents=True, exist_ok=True)
        on_scored = held.enter_context(embedding_file(matrices, ensemble, len(bags))) if matrices else None
        # One model repeats its trial to the bit, so it takes the trial's threads. An ensemble takes what pays.
        spare = torch.get_num_threads() if threads is None and len(ensemble) > 1 else None
        held.enter_context(ensemble[0].runtime(threads or spare))
        scorer = Scorer(ensemble, owners, on_scored)
        for bag, slides in sound_bags(bags, ensemble[0], skip_bad, problems):
            if spare:
                torch.set_num_threads(spare if sum(len(s.features) for s in slides) >= PATCHES_FOR_THREADS else 1)
            scorer.add(bag, slides)
        if not (skip_bad and scorer.rows):
            problems.raise_any()
        for fault in problems.found:
            warn(fault)
        frame = scorer.frame()
        if table:
            write_together(table.parent, {table.name: as_csv(frame)})
    _summarise(frame, run, len(bags))
    return frame


def _summarise(frame: pd.DataFrame, run: RunFolder, bags: int) -> None:
    unit = run.manifest["unit"]
    trained = " trained on simulated data" * run.manifest["simulated"]
    skipped = f" Skipped {count(bags - len(frame), unit)}." * (bags > len(frame))
    say(f"Scored {count(len(frame), unit)} with {count(frame.models[0], 'model')}{trained}.{skipped}")
    if len(seen := frame.id[frame.seen_by > 0]):
        by_id = " If other people share the run's ids, add --own-ids." * bool((frame.seen == "patient").any())
        warn(f"Training met {count(len(seen), unit)}, so their scores are no fair test: {some(seen, 3)}.{by_id}")

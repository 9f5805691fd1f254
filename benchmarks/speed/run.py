"""A whole `milbench run`, start-up included, against the usual script on the same files, folds and epochs."""

from collections.abc import Iterator
from pathlib import Path

import h5py

import milbench
from benchmarks.speed.common import WIDTH, Options, seconds_of, table, write_benchmark
from milbench.experiment.manifest import read_manifest
from milbench.reporting.results import Results

METHODS = ("abmil", "clam_sb")
SIZES = (2000, 12_000)
PATIENTS, FOLDS, EPOCHS = 30, 4, 5


def rechunk(path: Path) -> None:
    """One row to a chunk, as CLAM's feature extraction writes them."""
    with h5py.File(path) as file:
        arrays = {name: file[name][:] for name in ("features", "coords")}
    with h5py.File(path, "w") as file:
        file.attrs["simulated"] = True
        for name, array in arrays.items():
            file.create_dataset(name, data=array, chunks=(1, array.shape[1]), maxshape=(None, array.shape[1]))


def run(options: Options) -> Iterator[str]:
    methods, sizes, epochs = list(options.methods or METHODS), options.sizes or SIZES, options.scaled(EPOCHS)
    folder = milbench.simulate(
        options.scratch / "cohort", patients=PATIENTS, patches=(min(sizes), max(sizes)), width=WIDTH
    )
    slides = list((folder / "features").iterdir())
    for path in slides:
        rechunk(path)
    train = {"epochs": epochs, "patience": None, "balance": False}
    file = write_benchmark(folder, options, aggregators=methods, splits={"folds": FOLDS}, train=train)
    out = options.scratch / "out"
    ours = seconds_of("run", file, "--out", out)
    theirs = seconds_of(
        folder, out / "splits.csv", epochs, options.device, *methods, module="benchmarks.speed.usual_script"
    )
    training = [record["seconds"] for _, record in Results(out, read_manifest(out)).finished]
    yield table(
        f"{', '.join(methods)} on {len(slides)} simulated slides of {min(sizes):,} to {max(sizes):,} patches, "
        f"{FOLDS} folds, {epochs} epochs.",
        ["Usual script", "`milbench run`", "Ratio", "Its trials, added up"],
        [[f"{theirs:.0f} s", f"{ours:.0f} s", f"**{theirs / ours:.1f}**", f"{sum(training):.0f} s"]],
    )

"""Peak memory on large bags, and what a cohort's features cost. Reads Linux's /proc."""

import re
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed import sides
from benchmarks.speed.common import Options, fresh_process, simulated_bag, table
from benchmarks.speed.step import all_methods, default_precision
from milbench.data.dataset import BagDataset
from milbench.data.feature_folder import SlideFiles
from milbench.data.feature_readers import Slide
from milbench.data.store import FeatureStore
from milbench.data.survey import SurveyedSlide, facts_of
from milbench.experiment.usage import Usage
from milbench.training.feed import Feed

SIZES = (10_000, 100_000)
COHORT_SLIDES, SLIDE_PATCHES = 100, 8000
GIB = 2**30

Slides = dict[str, SurveyedSlide]


def _kernel_figure(file: str, name: str) -> int:
    return 1024 * int(re.findall(rf"(?m)^{name}:\s*(\d+)", Path("/proc/self", file).read_text())[0])


def _steps(method: str, path: Path, sizes: list[int], options: Options) -> list[tuple[float, int]]:
    """The seconds and peak bytes of one step at each size, after a step that warms up."""
    sides.start(options, ours=True)
    bag, figures = torch.from_numpy(np.load(path, mmap_mode="c")), []
    ours = sides.Ours(method, default_precision(method, max(sizes), options.device), options.device)

    def step(patches: int) -> None:
        feed = ours.feed(bag[:patches])
        ours.model.train()
        ours.train(feed, 1)

    for patches in [min(sizes), *sizes]:
        usage = Usage(options.device)
        figures.append((sides.seconds(step, options.device, patches), usage.peak_memory()))
    return figures[1:]


def _large_bags(options: Options) -> str:
    sizes, path, rows = sorted(options.sizes or SIZES), options.scratch / "bag.npy", []
    np.save(path, simulated_bag(sizes[-1]).numpy())
    for method in options.methods or all_methods():
        with fresh_process() as process:
            figures = process.submit(_steps, method, path, sizes, options).result()
        growth = figures[-1][0] / sizes[-1] / (figures[0][0] / sizes[0])
        rows.append([method, *(f"{peak / GIB:.2f} GiB, {seconds:.2f} s" for seconds, peak in figures), f"{growth:.1f}"])
        print(*rows[-1], sep="  ", file=sys.stderr)
    held = "the GPU's tensors" if options.device == "cuda" else "the whole process, with torch and the stored bag"
    return table(
        f"One training step in default precision, by patches. The peak is that of {held}.",
        ["Method", *(f"{size:,}" for size in sizes), "Time per patch, largest over smallest"],
        rows,
    )


_opened: list[Feed] = []  # keeps a worker's mapping alive between calls


def _epoch(store: FeatureStore, slides: Slides, options: Options, limit: int) -> None:
    """Trains on every slide, with at most `limit` bytes of private memory."""
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    sides.start(options, ours=True)
    ours = sides.Ours("mean", default_precision("mean", SLIDE_PATCHES, "cpu"), "cpu")
    for slide in store.open(slides).values():
        _opened.append(Feed(ours.model, BagDataset([[slide]]), ours.precision))
        ours.train(_opened[-1], 1)


def _shared_features(options: Options) -> str:
    store, slides = FeatureStore(options.scratch / "features"), {}
    features = simulated_bag(SLIDE_PATCHES).numpy()
    for number in range(options.scaled(COHORT_SLIDES, 60)):
        slide = Slide(features + np.float32(number / 100))
        slides[str(number)] = SurveyedSlide(SlideFiles(str(number), store.path), facts_of(slide))
        store.add(slides[str(number)].facts, slide)
    size = store.path.stat().st_size
    with fresh_process() as first, fresh_process() as second:
        for worker in (first, second):
            worker.submit(_epoch, store, slides, options, size // 2).result()
        # Pss divides each shared page among the processes that map it.
        mapped, private = (
            sum(worker.submit(_kernel_figure, "smaps_rollup", name).result() for worker in (first, second))
            for name in ("Pss_File", "Pss_Anon")
        )
    return table(
        "Two CPU workers, after each has trained on every slide with its private memory limited to half of the cohort.",
        ["Features", "Limit per worker", "Mapped files in memory, both workers", "Private memory, both workers"],
        [[f"{amount / GIB:.2f} GiB" for amount in (size, size // 2, mapped, private)]],
    )


def run(options: Options) -> Iterator[str]:
    yield _large_bags(options)
    yield _shared_features(options)

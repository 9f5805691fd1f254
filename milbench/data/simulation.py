"""A seeded, simulated cohort, for the demo, the tests and the speed benchmarks."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from milbench.cache import cache_folder, recall, remember, stamp
from milbench.data.spec import Simulation
from milbench.files import digest, published, remove

PATCH_SIZE = 256
TISSUE_TYPES = 5
GRADE_SHARES = (0.5, 0.17, 0.17, 0.16)  # grade 0 has no lesion


class SimulatedSlide(NamedTuple):
    features: NDArray[np.float32]
    coords: NDArray[np.int64]
    lesion: NDArray[np.bool_]
    row: dict[str, Any]  # of the label table


def simulate_slides(spec: Simulation) -> Iterator[SimulatedSlide]:
    """Tissue regions, a stain shift per site and slide, and a small lesion that decides every outcome."""
    rng = np.random.default_rng(spec.seed)
    tissues = rng.normal(0, 0.7, (TISSUE_TYPES, spec.width))
    stains = rng.normal(0, 0.2, (spec.sites, spec.width))
    malignancy, atypia = np.linalg.qr(rng.normal(size=(spec.width, 2)))[0].T
    for patient in range(spec.patients):
        site = int(rng.integers(spec.sites))
        grade = int(rng.choice(len(GRADE_SHARES), p=GRADE_SHARES))
        strength = 0.15 if rng.random() < spec.faint_lesions else 1.0
        signature = strength * (8 * malignancy + 3 * (grade - 2) * atypia)
        death, last_visit = rng.exponential(90 * np.exp(-0.9 * grade)), rng.uniform(10, 100)
        row = {
            "patient": f"sim{patient:04d}",
            "site": f"site{site}",
            "label": "tumour" if grade else "normal",
            "grade": grade,
            "months": round(min(death, last_visit), 2),
            "event": int(death <= last_visit),
        }
        for number in range(rng.choice([1, 2, 3], p=[0.85, 0.12, 0.03])):
            grid = _tissue_outline(rng, int(rng.integers(spec.patches[0], spec.patches[1] + 1)))
            centres = grid[rng.integers(len(grid), size=TISSUE_TYPES + 1)]
            distances = ((grid[:, None] - centres) ** 2).sum(2)
            features = rng.standard_normal((len(grid), spec.width), np.float32)
            features += (tissues + stains[site] + rng.normal(0, 0.4, spec.width))[distances[:, 1:].argmin(1)]
            lesion = np.zeros(len(grid), bool)
            if grade:
                size = max(1, round(len(grid) * rng.uniform(*spec.lesion_share)))
                lesion[distances[:, 0].argsort(kind="stable")[:size]] = True
                features[lesion] += signature
            yield SimulatedSlide(features, grid * PATCH_SIZE, lesion, {"slide_id": f"{row['patient']}_{number}", **row})


def _tissue_outline(rng: np.random.Generator, patches: int) -> NDArray[np.int64]:
    """The (x, y) of grid cells that fill a wide ellipse, row by row."""
    reach = int(np.sqrt(patches)) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    inside = np.sort(((x / rng.uniform(1.3, 2)) ** 2 + y**2).argsort(kind="stable")[:patches])
    grid = np.stack([x[inside], y[inside]], 1)
    return grid - grid.min(0)


def simulate(folder: str | Path, **size: Any) -> Path:
    """Writes a simulated cohort as `features/` and `labels.csv`. `size`: the keys of `data.simulated`."""
    folder = Path(folder)
    spec = Simulation(**size)
    (folder / "features").mkdir(parents=True)
    rows = []
    for slide in simulate_slides(spec):
        with h5py.File(folder / "features" / f"{slide.row['slide_id']}.h5", "w", locking=False) as file:
            # Any table made from these files will say that they are simulated.
            file.attrs["simulated"] = True
            file["features"], file["coords"], file["lesion"] = slide.features, slide.coords, slide.lesion
            file["coords"].attrs["patch_size_level0"] = PATCH_SIZE
        rows.append(slide.row)
    with (folder / "labels.csv").open("x", newline="", encoding="utf-8") as table:
        writer = csv.DictWriter(table, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder


def cached_simulation(spec: Simulation) -> Path:
    folder = cache_folder("simulated") / digest([spec.model_dump(), Path(__file__).read_text(encoding="utf-8")])
    if folder.exists() and recall("simulated", folder.name) not in (None, stamp(sorted(folder.rglob("*.*")))):
        remove(folder)
    if not folder.exists():
        with published(folder) as draft:
            simulate(draft, **spec.model_dump())
        remember("simulated", folder.name, stamp(sorted(folder.rglob("*.*"))))
    return folder

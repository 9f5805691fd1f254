"""Patches as a table, and as tiles for QuPath."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from milbench.inference.patch_scores import PatchScores
from milbench.maps.footprints import Footprints
from milbench.maps.palette import cluster_colours


def patch_table(slide: str, results: Sequence[PatchScores], footprints: Footprints) -> pd.DataFrame:
    """A row for each aggregator and patch. Clusters count from 1, as in the figure."""
    x, y = footprints.corners.T
    place = {"patch": np.arange(len(x)), "x": x, "y": y, "size": footprints.side, "unit": footprints.unit}
    frames = []
    for result in results:
        model = {"aggregator": result.aggregator, "fold": result.fold, "seed": result.seed, "id": slide}
        values: dict[str, Any] = {"score": np.float32("nan") if result.scores is None else result.scores}
        if result.assignments is not None:
            values["cluster"] = pd.array(result.assignments.argmax(1) + 1, "Int64")
            values["assignment"] = result.assignments.max(1)
        frames.append(pd.DataFrame(model | place | values))
    return pd.concat(frames, ignore_index=True)


def write_geojson(path: Path, results: Sequence[PatchScores], footprints: Footprints, origin: tuple[int, int]) -> None:
    """A tile for each patch, measured by every aggregator, and classed by the first that clusters."""
    measurements: dict[str, list[float]] = {}
    classes: list[dict[str, Any]] = []
    for result in results:
        if result.scores is not None:
            measurements[f"{result.aggregator} score"] = result.scores.tolist()
        if result.assignments is not None:
            clusters = result.assignments.argmax(1)
            measurements[f"{result.aggregator} cluster"] = (clusters + 1).tolist()
            colours = np.rint(255 * cluster_colours(result.assignments.shape[1])).astype(int).tolist()
            kinds = [{"classification": {"name": f"Cluster {n}", "color": rgb}} for n, rgb in enumerate(colours, 1)]
            classes = classes or [kinds[cluster] for cluster in clusters]
    corners = footprints.corners - origin
    boxes = np.rint(np.hstack([corners, corners + footprints.side])).astype(np.int64).tolist()
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, (left, top, right, bottom) in enumerate(boxes):
            ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
            measured = {name: values[index] for name, values in measurements.items()}
            tile = {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {"objectType": "tile", "measurements": measured} | (classes[index] if classes else {}),
            }
            file.write((",\n" if index else "\n") + json.dumps(tile))
        file.write("\n]}\n")

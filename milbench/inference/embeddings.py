"""Slide embeddings, written as they come."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py

from milbench.core import Output
from milbench.errors import InputError
from milbench.files import published
from milbench.inference.models import Ensemble
from milbench.inference.scoring import OnScored


@contextmanager
def embedding_file(path: Path, ensemble: Ensemble, most_bags: int) -> Iterator[OnScored]:
    """A matrix for each model: their spaces are unrelated, so a mean of them would be meaningless."""
    ids: list[str] = []
    planned = ensemble[0].planned
    with published(path) as draft, h5py.File(draft, "w", locking=False) as file:
        matrices: dict[str, h5py.Dataset] = {}

        def add(bag: str, outputs: Sequence[Output]) -> None:
            for model, output in zip(ensemble, outputs, strict=True):
                if output.embedding is None:
                    raise InputError(f"{planned['aggregator']} gives no embedding: its Output has none.")
                vector = output.embedding.float().flatten().numpy(force=True)
                if model.name not in matrices:
                    shape = (most_bags, len(vector))
                    matrices[model.name] = file.create_dataset(model.name, shape, "f4", chunks=(1, len(vector)))
                matrices[model.name][len(ids)] = vector
            ids.append(bag)

        yield add
        for matrix in matrices.values():
            matrix.resize(len(ids), axis=0)
        file.create_dataset("id", data=ids, dtype=h5py.string_dtype())
        file.attrs.update(aggregator=planned["aggregator"], encoder=planned["features"])

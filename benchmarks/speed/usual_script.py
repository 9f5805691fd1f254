"""The usual training script: reads a slide's file at every step, in float32, one fold after another on all cores.

Arguments: the cohort's folder, a splits.csv, the epochs, the device, and the methods.
"""

import copy
import sys
from pathlib import Path

import h5py
import pandas as pd
import torch
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.speed.peers import Peer


def train_fold(method: str, folder: Path, rows: pd.DataFrame, epochs: int, device: str) -> float:
    def read(slide: str) -> torch.Tensor:
        with h5py.File(folder / "features" / f"{slide}.h5") as file:
            return torch.from_numpy(file["features"][:]).to(device)

    def predict(part: pd.DataFrame) -> list[float]:
        peer.model.eval()
        return torch.tensor([peer.score(read(slide)) for slide in part.id]).sigmoid().tolist()

    training, validation, test = (rows[rows.part == part] for part in ("train", "val", "test"))
    peer, snapshots = Peer(method, device), {}
    for _ in range(epochs):
        peer.model.train()
        for row in training.sample(frac=1).itertuples():
            peer.train(read(row.id), int(row.tumour))
        loss = log_loss(validation.tumour, predict(validation), labels=[False, True])
        snapshots[loss] = copy.deepcopy(peer.model.state_dict())
    peer.model.load_state_dict(snapshots[min(snapshots)])
    return roc_auc_score(test.tumour, predict(test))


if __name__ == "__main__":
    folder, splits, epochs, device, *methods = sys.argv[1:]
    labels = pd.read_csv(Path(folder) / "labels.csv", index_col="slide_id").label
    table = pd.read_csv(splits).assign(tumour=lambda rows: rows.id.map(labels) == "tumour")
    for method in methods:
        for fold, rows in table.groupby("fold"):
            print(method, fold, train_fold(method, Path(folder), rows, int(epochs), device))

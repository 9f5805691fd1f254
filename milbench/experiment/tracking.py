"""Mirrors records into MLflow: a parent run per benchmark, a child run per trial. The only module that imports it."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from milbench.console import warn
from milbench.errors import InputError
from milbench.experiment.manifest import Manifest, Planned
from milbench.experiment.records import Records

OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
}
# By default one call to a dead server blocks for minutes.
IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
BENCHMARK_TAG, TRIAL_TAG, IN_TABLE_TAG = "milbench.benchmark", "milbench.trial", "milbench.in_table"


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)\S*@", "", text)


class Tracker:
    """Once connected, it never raises: the records are the truth, and a later `run` or `report` fills any gap."""

    def __init__(self, out: Path, manifest: Manifest, uri: str | None) -> None:
        self.out, self.manifest, self.records, self.uri = out, manifest, Records(out), uri
        self.broken = False
        os.environ.update(OFFLINE)
        for name, value in IMPATIENT.items():
            os.environ.setdefault(name, value)
        try:
            self._connect()
        except InputError:
            raise
        except Exception as error:
            mend = "" if uri else " Delete that file: it is rebuilt from the records."
            raise InputError(f"MLflow cannot use {self._describe(error)}.{mend}") from None

    def log_trial(self, trial: Planned) -> None:
        with self._guarded():
            if not self.broken:
                self._log_trial(trial)

    def finish(self, tables: Sequence[Path], means: dict[str, float], complete: bool) -> None:
        """Adds the trials that are missing, marks those that the table no longer uses, and stores the tables."""
        with self._guarded():
            if self.broken:
                self._connect()
            current = {trial["hash"] for trial in self.manifest["trials"]}
            for trial in self.manifest["trials"]:
                self._log_trial(trial)
            for name, (run_id, in_table) in self.children.items():
                if in_table != str(name in current):
                    self.client.set_tag(run_id, IN_TABLE_TAG, str(name in current))
            for path in tables:
                self.client.log_artifact(self.parent_id, str(path))
            logged = self.client.get_run(self.parent_id).data.metrics
            changed = [(key, value, 0) for key, value in means.items() if logged.get(_safe(key)) != value]
            self._log(self.parent_id, {}, changed)
            self.client.set_terminated(self.parent_id, "FINISHED" if complete else "FAILED")

    def _connect(self) -> None:
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # the address may hold a password
        database = self.out / "mlflow.db"
        if not self.uri and database.exists():
            _follow_move(database, self.out / "mlartifacts")
        uri = self.uri or f"sqlite:///{quote(str(database))}"
        self.client = MlflowClient(uri, registry_uri=uri)
        name = self.manifest["name"]
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            location = None if uri.startswith(("http", "databricks")) else (self.out / "mlartifacts").as_uri()
            self.experiment_id = self.client.create_experiment(name, artifact_location=location)
        elif experiment.lifecycle_stage != "active":
            raise InputError(f"The MLflow experiment '{name}' was deleted. Restore it, or rename the benchmark.")
        else:
            self.experiment_id = experiment.experiment_id
        tags = {BENCHMARK_TAG: self.manifest["key"], "simulated": str(self.manifest["simulated"])}
        parent = next(self._search(f"tags.`{BENCHMARK_TAG}` = '{self.manifest['key']}'"), None)
        title = f"{name} (simulated)" if self.manifest["simulated"] else name
        parent = parent or self.client.create_run(self.experiment_id, tags=tags, run_name=title)
        self.parent_id = parent.info.run_id
        self.children: dict[str, tuple[str, str]] = {}
        for run in list(self._search(f"tags.`mlflow.parentRunId` = '{self.parent_id}'")):
            if TRIAL_TAG not in run.data.tags:
                continue
            if run.info.status == "FINISHED":
                self.children[run.data.tags[TRIAL_TAG]] = (run.info.run_id, run.data.tags.get(IN_TABLE_TAG, ""))
            else:  # cut off half way
                self.client.delete_run(run.info.run_id)
        self.broken = False

    def _search(self, condition: str) -> Iterator[Any]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment_id], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _log_trial(self, trial: Planned) -> None:
        if trial["hash"] in self.children or (record := self.records.read(trial["hash"], ())) is None:
            return
        identity = record["identity"]
        tags = {
            "mlflow.parentRunId": self.parent_id,
            TRIAL_TAG: trial["hash"],
            IN_TABLE_TAG: "True",
            "simulated": str(self.manifest["simulated"]),
        }
        title = f"{record['title']} fold {trial['fold']} seed {trial['seed']}"
        run_id = self.client.create_run(self.experiment_id, int(record["started"] * 1000), tags, title).info.run_id
        params = {key: identity[key] for key in ("aggregator", "task", "fold", "seed", "selection", "device")}
        params |= {"label": trial["aggregator"], "features": trial["features"], "cohort": trial["cohort"]}
        params |= {key: identity[key] for key in ("parent", "draw") if key in identity}
        params |= {f"{part}.{key}": value for part in ("settings", "train") for key, value in identity[part].items()}
        metrics = [
            (key, value, epoch) for epoch, curve in enumerate(record["curves"], 1) for key, value in curve.items()
        ]
        metrics += [(key, value, 0) for key, value in record["metrics"].items()]
        facts = {"best_epoch": record["best_epoch"], "seconds": record["seconds"], "parameters": record["parameters"]}
        self._log(run_id, params, metrics + [(key, value, 0) for key, value in facts.items()])
        self.client.set_terminated(run_id, end_time=int((record["started"] + record["seconds"]) * 1000))
        self.children[trial["hash"]] = (run_id, "True")

    def _log(self, run_id: str, params: dict[str, Any], metrics: Sequence[tuple[str, float | None, int]]) -> None:
        from mlflow.entities import Metric, Param
        from mlflow.utils.time import get_current_time_millis

        now = get_current_time_millis()
        self.client.log_batch(
            run_id,
            [Metric(_safe(key), value, now, step) for key, value, step in metrics if value is not None],
            [Param(_safe(key), str(value)) for key, value in params.items()],
            synchronous=True,
        )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.broken:
                warn(f"MLflow failed at {self._describe(error)}. Nothing is lost: `run` or `report` fills the gap.")
            self.broken = True

    def _describe(self, error: Exception) -> str:
        cause = without_credentials(str(error).partition("\n")[0])[:200]
        return f"{without_credentials(self.uri or str(self.out / 'mlflow.db'))}: {cause}"


def _safe(name: str) -> str:
    return re.sub(r"[^\w \-.]", "_", name).lstrip(".")[:250]


def _follow_move(database: Path, artifacts: Path) -> None:
    """MLflow stores absolute addresses, and would go on writing to where the folder used to be."""
    with closing(sqlite3.connect(database)) as connection, connection:
        stale = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE '%/mlartifacts'"
        for (old,) in connection.execute(stale).fetchall():
            if old != (new := artifacts.as_uri()):
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (new, old)
                )
                connection.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, new))

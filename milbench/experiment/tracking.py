"""Mirrors records into MLflow: a parent run per benchmark, a child run per trial."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import wrap
from urllib.parse import quote, unquote

from milbench.console import warn
from milbench.errors import InputError, suggest
from milbench.experiment.manifest import Manifest, Planned
from milbench.experiment.mlflow_store import (
    connect,
    describe_failure,
    follow_move,
    log_batch,
    log_files,
    safe_key,
    search_runs,
    without_credentials,
)
from milbench.experiment.records import Records

BENCHMARK_TAG, TRIAL_TAG, IN_TABLE_TAG = "milbench.benchmark", "milbench.trial", "milbench.in_table"
DATABASE = "mlflow.db"
SUMMARY_TAG = "milbench.summary"
TAG_LENGTH = 5000


def stored_summaries(uri: str, names: Sequence[str]) -> list[str]:
    """The summary that each named benchmark, or every one, last stored."""
    if uri.startswith("sqlite:///") and not Path(unquote(uri.removeprefix("sqlite:///"))).is_file():
        raise InputError(f"There is no MLflow store at {uri}.")
    try:
        client = connect(uri)
        experiments = {found.experiment_id: found.name for found in client.search_experiments(max_results=50_000)}
        parents = list(search_runs(client, list(experiments), f"tags.`{SUMMARY_TAG}` != ''"))
    except Exception as error:
        raise InputError(f"MLflow cannot use {describe_failure(uri, error)}.") from None
    latest = {
        experiments[run.info.experiment_id]: run.data.tags
        for run in sorted(parents, key=lambda run: run.info.end_time or 0)
    }
    if absent := [name for name in names if name not in latest]:
        raise InputError(
            f"'{absent[0]}' is neither a run's folder nor a benchmark in the store. {suggest(absent[0], latest)}"
        )
    if not latest:
        raise InputError(f"{without_credentials(uri)} holds no finished benchmark.")
    return [
        bytes.decode(
            zlib.decompress(b64decode("".join(tags[f"{SUMMARY_TAG}.{n}"] for n in range(int(tags[SUMMARY_TAG])))))
        )
        for tags in map(latest.__getitem__, names or sorted(latest))
    ]


class Tracker:
    """Once connected, it never raises: the records are the truth, and a later `run` or `report` fills any gap."""

    def __init__(self, out: Path, manifest: Manifest, uri: str | None) -> None:
        self.out, self.manifest, self.records, self.uri = out, manifest, Records(out), uri
        self.place = uri or str(out / DATABASE)
        self.broken = False
        try:
            self._connect()
        except InputError:
            raise
        except Exception as error:
            mend = "" if uri else " Delete that file: it is rebuilt from the records."
            raise InputError(f"MLflow cannot use {describe_failure(self.place, error)}.{mend}") from None

    def log_trial(self, trial: Planned) -> None:
        with self._guarded():
            if not self.broken:
                self._log_trial(trial)

    def finish(self, tables: Sequence[Path], means: dict[str, float], summary: str, complete: bool) -> None:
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
            parent = self.client.get_run(self.parent_id)
            logged = parent.data.metrics
            changed = [(key, value, 0) for key, value in means.items() if logged.get(safe_key(key)) != value]
            # In tags, so that the database alone can give the table back.
            packed = wrap(b64encode(zlib.compress(summary.encode())).decode(), TAG_LENGTH)
            tags = {f"{SUMMARY_TAG}.{n}": piece for n, piece in enumerate(packed)} | {SUMMARY_TAG: str(len(packed))}
            log_batch(self.client, self.parent_id, {}, changed, tags)
            log_files(self.client, parent, tables)
            self.client.set_terminated(self.parent_id, "FINISHED" if complete else "FAILED")

    def _connect(self) -> None:
        database = self.out / DATABASE
        if not self.uri and database.exists():
            follow_move(database, self.out / "mlartifacts")
        uri = self.uri or f"sqlite:///{quote(str(database))}"
        self.client = connect(uri)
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
        parent = next(
            search_runs(self.client, [self.experiment_id], f"tags.`{BENCHMARK_TAG}` = '{self.manifest['key']}'"), None
        )
        title = f"{name} (simulated)" if self.manifest["simulated"] else name
        parent = parent or self.client.create_run(self.experiment_id, tags=tags, run_name=title)
        self.parent_id = parent.info.run_id
        self.children: dict[str, tuple[str, str]] = {}
        for run in list(
            search_runs(self.client, [self.experiment_id], f"tags.`mlflow.parentRunId` = '{self.parent_id}'")
        ):
            if TRIAL_TAG not in run.data.tags:
                continue
            if run.info.status == "FINISHED":
                self.children[run.data.tags[TRIAL_TAG]] = (run.info.run_id, run.data.tags.get(IN_TABLE_TAG, ""))
            else:  # cut off half way
                self.client.delete_run(run.info.run_id)
        self.broken = False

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
        log_batch(self.client, run_id, params, metrics + [(key, value, 0) for key, value in facts.items()], {})
        self.client.set_terminated(run_id, end_time=int((record["started"] + record["seconds"]) * 1000))
        self.children[trial["hash"]] = (run_id, "True")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.broken:
                warn(
                    f"MLflow failed at {describe_failure(self.place, error)}. Nothing is lost: `report` fills the gap."
                )
            self.broken = True

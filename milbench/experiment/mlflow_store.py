"""Talks to an MLflow store, offline and without leaking its password. The only module that imports MLflow."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from milbench.errors import first_line

OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
}
# By default one call to a dead server blocks for minutes.
IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
PAGE = 500


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)\S*@|[?&]\w*(password|pwd|token|secret|key)\w*=[^&\s/]*", "", text, flags=re.IGNORECASE)


def connect(uri: str) -> Any:
    os.environ.update(OFFLINE)
    for name, value in IMPATIENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    # Their messages quote the address, which may hold a password.
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    for library in ("mlflow", "urllib3"):
        logging.getLogger(library).setLevel(logging.ERROR)
    return MlflowClient(uri, registry_uri=uri)


def search_runs(client: Any, experiments: list[str], condition: str) -> Iterator[Any]:
    token = None
    while True:
        page = client.search_runs(experiments, condition, max_results=PAGE, page_token=token)
        yield from page
        if not (token := page.token):
            return


def describe_failure(uri: str, error: Exception) -> str:
    return f"{without_credentials(uri)}: {without_credentials(first_line(error))[:200]}"


def log_batch(
    client: Any,
    run_id: str,
    params: dict[str, Any],
    metrics: Sequence[tuple[str, float | None, int]],
    tags: dict[str, str],
) -> None:
    from mlflow.entities import Metric, Param, RunTag
    from mlflow.utils.time import get_current_time_millis

    now = get_current_time_millis()
    client.log_batch(
        run_id,
        [Metric(safe_key(key), value, now, step) for key, value, step in metrics if value is not None],
        [Param(safe_key(key), str(value)) for key, value in params.items()],
        [RunTag(*tag) for tag in tags.items()],
        synchronous=True,
    )


def log_files(client: Any, run: Any, paths: Sequence[Path]) -> None:
    # The client's own log_artifact remembers where a run's folder was before it moved.
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    artifacts = get_artifact_repository(run.info.artifact_uri, tracking_uri=client.tracking_uri)
    for path in paths:
        artifacts.log_artifact(str(path))


def safe_key(name: str) -> str:
    return re.sub(r"[^\w \-.]", "_", name).lstrip(".")[:250]


def follow_move(database: Path, artifacts: Path) -> None:
    """MLflow stores absolute addresses, and would go on writing to where the folder used to be."""
    with closing(sqlite3.connect(database)) as connection, connection:
        stale = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE '%/mlartifacts'"
        for (old,) in connection.execute(stale).fetchall():
            if old != (new := artifacts.as_uri()):
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (new, old)
                )
                connection.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, new))

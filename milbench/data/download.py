"""Fetches a benchmark's public files. A file takes its place only once its checksum is right."""

import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import pooch
import requests

from milbench.console import say, track
from milbench.data.sources import PublicFeatures, read_source
from milbench.data.spec import DataSpec
from milbench.data.tables import read_table
from milbench.errors import InputError, count, some

CONNECTIONS = 8
KEPT = "Nothing of yours was changed. Move it aside to fetch the published data, or leave out --download to use it."


def download(data: DataSpec) -> None:
    """Asks only for what is absent, so an interrupted download continues, and a finished one makes no request."""
    if not data.source:
        raise InputError("There is nothing to download: the benchmark file has no data.source.")
    source = read_source(data.source)
    features = source.features
    if features and data.path(features.folder).resolve() not in [
        data.path(f).resolve() for f in data.features.values()
    ]:
        features = None
    pooch.get_logger().setLevel("WARNING")
    try:
        tables = {data.path(name): table for name, table in source.tables.items()}
        if own := [path for path, table in tables.items() if path.exists() and pooch.file_hash(path) != table.sha256]:
            raise InputError(*(f"{path} differs from the published file. {KEPT}" for path in own))
        absent = [path for path in tables if not path.exists()]
        notice = f"{source.notice}\nDownloading to {data.root}\n"
        if absent:
            say(notice.strip())
        for path in track(absent, "Tables"):
            if not _fetch(tables[path].url, path, tables[path].sha256):
                raise InputError(
                    f"{tables[path].url} is no longer there. Get the data another way, and use --data DIR."
                )
        if features:
            _complete(features, data, "" if absent else notice)
    except requests.RequestException as error:
        answer = error.response
        cause = "no connection, or it broke off" if answer is None else f"{answer.url} answered {answer.status_code}"
        raise InputError(
            f"The download stopped: {cause}. The same command continues it. On a machine that is offline, "
            "copy the data folder from another, and give it as --data DIR."
        ) from error
    except OSError as error:
        raise InputError(f"The data cannot be saved in {data.root}: {error.strerror}. Use --data DIR.") from error


def _fetch(url: str, path: Path, sha256: str | None = None) -> bool:
    """False if the server has no such file."""
    try:
        pooch.retrieve(url, sha256, path.name, path.parent, downloader=pooch.HTTPDownloader(chunk_size=2**16))
    except requests.RequestException as error:
        if error.response is not None and error.response.status_code == HTTPStatus.NOT_FOUND:
            return False
        raise
    except ValueError as error:
        raise InputError(f"{url} came with the wrong checksum, and was discarded. Try again.") from error
    path.chmod(path.parent.stat().st_mode & 0o666)  # it came as a private temporary file
    return True


def _complete(features: PublicFeatures, data: DataSpec, notice: str) -> None:
    """The files have one checksum between them, so they wait in a hidden folder until all have come."""
    folder = data.path(features.folder)
    waiting = folder.with_name(f".{folder.name}.download")
    names = _file_names(data.path(features.table))

    def at_hand() -> dict[str, Path]:
        return {name: place / name for name in names for place in (waiting, folder) if (place / name).exists()}

    if len(found := at_hand()) < features.files:
        wanted = [name for name in names if name not in found]
        say(f"{notice}Fetching {count(features.files - len(found), 'feature file')}.")
        waiting.mkdir(parents=True, exist_ok=True)
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            for job in track([pool.submit(_fetch, features.url + quote(n), waiting / n) for n in wanted], "Features"):
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
        found = at_hand()
    fetched = [path for path in found.values() if path.parent == waiting]
    if len(found) < features.files:
        raise InputError(
            f"Only {len(found):,} of the {features.files:,} feature files are at {features.url}. "
            "The same command asks again for the others."
        )
    joint = hashlib.sha256("".join(pooch.file_hash(path) for path in found.values()).encode()).hexdigest()
    if joint != features.sha256:
        shutil.rmtree(waiting, ignore_errors=True)
        if len(fetched) < len(found):
            raise InputError(f"{folder} differs from the published features. {KEPT}")
        raise InputError(
            f"The features from {features.url} came with the wrong checksum, and were discarded. Try again."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path in fetched:
        path.replace(folder / path.name)
    shutil.rmtree(waiting, ignore_errors=True)


def _file_names(table: Path) -> list[str]:
    cells = read_table(table, ["slide_id"]).column("slide_id")
    if odd := [cell for cell in cells if not cell.text.isprintable() or set(cell.text) & set("/\\:")]:
        raise InputError(f"These ids cannot be file names: {some(odd)}.")
    return [f"{slide}.pt" for slide in sorted({cell.text for cell in cells})]

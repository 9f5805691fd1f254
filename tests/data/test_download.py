"""Against a server of our own, on the loopback interface."""

import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
import torch
import yaml
from typer.testing import CliRunner

import milbench
from milbench.api.checking import open_benchmark
from milbench.cli.app import app
from milbench.errors import InputError
from tests.data.project import bag

IDS = ["s 0#?", *(f"s{number}" for number in range(1, 13))]  # the last has no file


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = unquote(self.path[1:])
        self.server.asked.append(name)
        content = self.server.files.get(name, b"")
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:9] if name == self.server.breaks_off else content)

    def log_message(self, *_):
        pass


class Publisher(ThreadingHTTPServer):
    request_queue_size = 32

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.folder, self.asked, self.breaks_off, self.files = root, root / "data/c/f", [], None, {}
        for seed, name in enumerate(IDS[:-1]):
            torch.save(torch.tensor(bag(seed)), buffer := io.BytesIO())
            self.files[f"{name}.pt"] = buffer.getvalue()
        self.joint = sha256("".join(sha256(self.files[f"{name}.pt"]) for name in sorted(IDS[:-1])).encode())
        self.publish(IDS)
        (root / "b.yaml").write_text(
            "task: classification\naggregators: [mean]\nsplits: {folds: 3}\n"
            "data: {root: data, source: s.json, features: c/f, labels: c/l.csv, patient: none, allow_missing: 1}"
        )

    def publish(self, ids, place="c/l.csv"):
        url = f"http://127.0.0.1:{self.server_port}/"
        self.files["l.csv"] = ("slide_id,label\n" + "".join(f"{s},{n % 2}\n" for n, s in enumerate(ids))).encode()
        source = {
            "notice": "For research only.",
            "tables": {place: {"url": f"{url}l.csv", "sha256": sha256(self.files["l.csv"])}},
            "features": {"folder": "c/f", "url": url, "table": place, "files": 12, "sha256": self.joint},
        }
        (self.root / "s.json").write_text(json.dumps(source))

    def check(self, **options):
        self.asked.clear()
        return milbench.check(self.root / "b.yaml", **{"download": True} | options)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Publisher(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_command_fetches_everything_and_a_second_nothing(server):
    result = CliRunner().invoke(app, ["run", str(server.root / "b.yaml"), "--download", "--dry-run"])
    assert (result.exit_code, result.stderr.count("For research only.")) == (0, 1)
    assert {path.name: path.read_bytes() for path in server.folder.iterdir()} == {
        name: content for name, content in server.files.items() if name != "l.csv"
    }
    assert len(server.check().cohort.samples) == 12
    assert server.asked == []


def test_the_target_of_an_adaptation_is_fetched_too(server, project):
    target = {"task": "classification", "data": yaml.safe_load((server.root / "b.yaml").read_text())["data"]}
    target["data"] |= {"root": str(server.root / "data"), "source": str(server.root / "s.json")}
    project.check()
    open_benchmark(project.root / "b.yaml", None, {"fewshot.target": target}, download=True)
    assert len(list(server.folder.iterdir())) == 12


def test_without_the_flag_both_ways_are_given(server):
    with pytest.raises(InputError, match="Add --download to fetch c/l.csv, c/f, or give --data DIR"):
        server.check(download=False)
    assert server.asked == []


def test_an_interrupted_download_is_not_used_and_continues(server, capsys):
    server.breaks_off = "s9.pt"
    with pytest.raises(InputError, match="The same command continues"):
        server.check()
    with pytest.raises(InputError, match="--download"):
        server.check(download=False)
    server.breaks_off = None
    assert len(server.check().cohort.samples) == 12
    assert "s9.pt" in server.asked and not {"s1.pt", "l.csv"} & set(server.asked)
    assert capsys.readouterr().err.count("For research only.") == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.csv", b"x", "wrong checksum"),
        ("l.csv", b"", "no longer there"),
        ("s3.pt", b"x", "wrong checksum"),
        ("s3.pt", b"", "Only 11 of the 12"),
    ],
)
def test_wrong_or_absent_files_are_never_trusted(server, name, content, message):
    right, server.files[name] = server.files[name], content
    with pytest.raises(InputError, match=message):
        server.check()
    assert not server.folder.exists()
    server.files[name] = right
    assert len(server.check().cohort.samples) == 12


@pytest.mark.parametrize("name", ["l.csv", "f/s3.pt"])
def test_a_users_own_file_is_kept(server, name):
    server.folder.mkdir(parents=True)
    (own := server.folder.parent / name).write_text("mine")
    with pytest.raises(InputError, match="differs from the published"):
        server.check()
    assert own.read_text() == "mine"


def test_features_that_the_benchmark_does_not_use_are_not_fetched(server):
    with pytest.raises(InputError, match="no public copy of c/uni"):
        server.check(overrides={"data.features": "c/uni"})
    assert server.asked == ["l.csv"]


def test_neither_ids_nor_sources_steer_a_path(server):
    server.publish(IDS, "../l.csv")
    with pytest.raises(InputError, match="inside the data folder"):
        server.check()
    server.publish(["../s1"])
    with pytest.raises(InputError, match="cannot be file names"):
        server.check()
    assert server.asked == ["l.csv"]


def test_offline_the_notice_comes_first_and_the_message_gives_a_way(server, capsys):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="no connection.*offline.*--data DIR"):
        server.check()
    assert "For research only." in capsys.readouterr().err

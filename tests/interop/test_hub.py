"""Downloads from a model hub that the test serves itself."""

import hashlib
import http.server
import json
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors.numpy import load_file, save

COMMIT = "1f" * 20


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server
        place, name = self.path.rsplit("/", 1)
        revision = urllib.parse.unquote(place.removeprefix("/lab/codec/resolve/"))
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.reply(401, headers={"X-Error-Code": "GatedRepo"})
        if revision not in (hub.revision, COMMIT):
            return self.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        if name not in hub.files:
            return self.reply(
                404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}
            )
        content = hub.files[name]
        facts = {"X-Repo-Commit": COMMIT, "X-Linked-Size": len(content)}
        facts["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
        if hub.is_mirror and self.command == "GET":
            facts = {}
        if self.command == "HEAD" or not name.endswith(".safetensors"):
            return self.reply(200, content, facts)
        first = int(self.headers.get("Range", "bytes=0-")[6:-1])
        hub.starts.append(first)
        trouble = hub.troubles.pop(0) if hub.troubles else None
        if trouble == "busy":
            return self.reply(503, headers={"Retry-After": 1})
        if trouble == "drop":
            return self.reply(200, content[:1000], facts | {"Content-Length": len(content)})
        if trouble == "garble":
            return self.reply(200, content[:-1] + bytes([content[-1] ^ 1]), facts)
        facts["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
        return self.reply(206 if first else 200, content[first:], facts)

    def do_HEAD(self):
        self.do_GET()


@pytest.fixture(scope="module")
def exported(flowrun, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    export = ["--preset", "tiny", "--flow", "export", "init.untrained=true", "output=model"]
    flowrun("encodec", *export, cwd=folder)
    return folder / "model"


@pytest.fixture
def hub(exported):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {file.name: file.read_bytes() for file in exported.iterdir()}
        server.revision, server.token, server.troubles, server.starts = "main", None, [], []
        server.is_mirror = False
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(codec, hub, exported, tmp_path):
    """Exports the hub's model again, and checks that it is the same."""

    def run(init="hf:lab/codec", output="copy", status=0, **variables):
        env = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_CACHE": "", "HF_HUB_OFFLINE": "0"}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "no_proxy": "127.0.0.1"}
        env |= {"HF_TOKEN": "", **variables}
        done = codec("export", init=init, output=output, env=env, status=status)
        if status == 0:
            ours, theirs = (
                load_file(f / "model.safetensors") for f in [tmp_path / output, exported]
            )
            assert all((ours[name] == theirs[name]).all() for name in theirs)
        return done.stderr

    return run


def test_a_download_goes_on_after_trouble(hub, fetch):
    hub.troubles = ["busy", "drop"]
    fetch()
    assert hub.starts == [0, 0, 1000]


def test_a_mirror_may_describe_files_only_in_answer_to_head(hub, fetch):
    hub.is_mirror, hub.troubles = True, ["drop", "garble"]
    fetch()
    assert hub.starts == [0, 1000, 0]


def test_wrong_bytes_are_never_cached(hub, fetch):
    hub.troubles = ["garble"] * 20
    assert "hash" in fetch(status=2)
    hub.troubles = []
    fetch()


def test_shards_of_a_pull_request_load_and_then_load_offline(hub, fetch, exported):
    tensors = load_file(exported / "model.safetensors")
    places = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(tensors)}
    del hub.files["model.safetensors"]
    for part in set(places.values()):
        hub.files[part] = save({name: tensors[name] for name in tensors if places[name] == part})
    hub.files["model.safetensors.index.json"] = json.dumps({"weight_map": places}).encode()
    hub.revision = "refs/pr/1"
    fetch("hf:lab/codec@refs/pr/1")
    hub.files = {}
    fetch("hf:lab/codec@refs/pr/1", TRANSFORMERS_OFFLINE="1")


def test_processes_that_start_together_download_once(hub, fetch):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda number: fetch(output=f"copy{number}"), range(3)))
    assert hub.starts == [0]


def test_a_gated_model_asks_for_a_token(hub, fetch, tmp_path):
    hub.token = "secret"
    assert "HF_TOKEN" in fetch(status=2)
    (tmp_path / "token").write_text("secret\n")
    fetch(HF_TOKEN_PATH=str(tmp_path / "token"))


def test_an_unknown_architecture_is_called_that(hub, fetch):
    hub.files["config.json"] = json.dumps({"model_type": "llama"}).encode()
    assert "llama" in fetch(status=2)

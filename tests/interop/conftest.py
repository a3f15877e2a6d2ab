"""Fixtures for the tests that judge flowrun's output with other people's programs."""

import contextlib
import functools
import http.server
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def source_dir():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def bin_dir(source_dir):
    return Path(os.environ.get("FLOWRUN_BIN_DIR", source_dir / "build/bin")).resolve()


@pytest.fixture(scope="session")
def python_models(bin_dir):
    """Skips a test that needs them, and lets flowrun import the tests' own packages."""
    if not (bin_dir / "../lib/libflowrun_python.so").exists():
        pytest.skip("flowrun was built without Python models")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWRUN_PYTHON", sys.executable)
        patch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        yield


@pytest.fixture(scope="session")
def flowrun(bin_dir):
    """Runs flowrun to its end and returns the CompletedProcess. Any other status than `status`
    fails the test."""

    def run(*arguments, cwd=None, status=0, env=None):
        result = subprocess.run(
            [bin_dir / "flowrun", *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            timeout=600,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def watched(source_dir):
    """The arguments for a few seconds of training that show one of each kind of thing."""
    return [source_dir / "tests/interop/watched.toml", "--preset", "tiny", "--threads", "1"]


@pytest.fixture(scope="session")
def killed_run(flowrun, bin_dir, watched, tmp_path_factory):
    """A run whose checkpoint is of step 10, killed well after it. Copy it before changing it."""
    run = tmp_path_factory.mktemp("killed") / "run"
    flowrun(*watched, "--out", run, "--stop-at", 10)
    never_saving = ["steps=1000000", "save_every=1000000", "train.save.when=false"]
    command = [bin_dir / "flowrun", *watched, *never_saving, "--out", run]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while '"step": 25' not in (run / "metrics.jsonl").read_text():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    return run


@pytest.fixture(scope="session")
def saved_model(tmp_path_factory):
    """A random EncodecModel of one of codecs_for_tests.SHAPES, or a "dac" or a "mimi", and the
    folder that holds it."""

    @functools.cache
    def save(shape):
        import newer_codecs
        from codecs_for_tests import random_model

        is_newer = shape in ("dac", "mimi")
        model = getattr(newer_codecs, shape)() if is_newer else random_model(shape)
        folder = tmp_path_factory.mktemp(shape)
        model.save_pretrained(folder)
        return model, folder

    return save


@pytest.fixture
def serve_as_hub(tmp_path):
    """Serves a folder as a hub's only model, and returns the environment that leads there."""
    commit = "ab" * 20

    def serve(folder, model):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                place, name = self.path.rsplit("/", 1)
                found = place in (f"/{model}/resolve/main", f"/{model}/resolve/{commit}")
                found = found and (folder / name).exists()
                self.send_response(200 if found else 404)
                self.send_header("X-Repo-Commit", commit)
                self.end_headers()
                if found:
                    self.wfile.write((folder / name).read_bytes())

        server = servers.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        servers.callback(server.shutdown)
        env = {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_CACHE": "", "HF_HUB_OFFLINE": "0"}
        address = f"http://127.0.0.1:{server.server_port}"
        return env | {"HF_ENDPOINT": address, "HF_TOKEN": "", "no_proxy": "127.0.0.1"}

    with contextlib.ExitStack() as servers:
        yield serve


@pytest.fixture
def codec(flowrun, tmp_path):
    """Runs a flow of a codec's recipe in the test's folder, over earlier results. Keywords are
    params."""

    def run(flow, *arguments, recipe="encodec", status=0, env=None, **params):
        settings = [f"{name}={value}" for name, value in params.items()]
        command = [recipe, "--flow", flow, "--overwrite", *settings, *arguments]
        return flowrun(*command, cwd=tmp_path, status=status, env=env)

    return run


@pytest.fixture
def run_nodes(flowrun, tmp_path):
    """Runs a flow of these nodes in the test's folder."""

    def run(nodes, *arguments, status=0):
        (tmp_path / "graph.toml").write_text(f"format = 1\n[flow.look]\n[look]\n{nodes}")
        return flowrun("graph.toml", "--overwrite", *arguments, cwd=tmp_path, status=status)

    return run

"""An installation and a package work from another folder, and plugins build against them."""

import json
import re
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pytest
import torch
from manual import follow, shell


@pytest.fixture(scope="module")
def installed(bin_dir, tmp_path_factory):
    """The bin folder of an installation that has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", bin_dir.parent, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved here") / "bin"


@pytest.fixture(scope="module")
def project(installed, source_dir, tmp_path_factory):
    """A folder in which the manual's plugin has been built and used."""
    folder = tmp_path_factory.mktemp("project")
    follow(source_dir / "docs/guides/plugins.md", folder, installed)
    return folder


def assert_recipes_run(tools, folder):
    script = "flowrun encodec --preset tiny steps=2; graphdot encodec; graphdot --version"
    result = shell(script + "; ldd $(command -v flowrun | tr ' ' '?')", folder, tools)
    assert result.returncode == 0, result.stdout
    assert f"libflowrun_engine.so => {tools}" in result.stdout
    assert (folder / "runs/encodec-tiny/checkpoints/latest/codec.safetensors").exists()


def test_an_installation_runs_its_recipes(installed, tmp_path):
    assert_recipes_run(installed, tmp_path)


def test_a_package_runs_its_recipes(bin_dir, tmp_path):
    # Without the copy of LibTorch, which takes long to compress.
    command = ["cpack", "-B", tmp_path, "-D", "CPACK_COMPONENTS_ALL=flowrun"]
    subprocess.run(command, cwd=bin_dir.parent, check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as package:
        package.extractall(tmp_path / "unpacked")
    assert_recipes_run(next(tmp_path.glob("unpacked/*/bin")), tmp_path)


def test_a_plugins_model_is_trained_and_saved(project):
    lines = (project / "runs/plugin-tiny/metrics.jsonl").read_text().splitlines()
    assert json.loads(lines[-1])["step"] == 20
    assert (
        b'"taps"'
        in (project / "runs/plugin-tiny/checkpoints/latest/codec.safetensors").read_bytes()
    )


def test_a_run_that_used_a_plugin_is_checked_and_drawn_from_anywhere(
    project, flowrun, bin_dir, tmp_path
):
    graph = project / "runs/plugin-tiny/graph.toml"
    assert "clipped" in shell(f"graphdot '{graph}' --load-plugins", tmp_path, bin_dir).stdout
    check = [graph, "--check", "--load-plugins", "train.clipped.peak=0"]
    assert "peak must be above 0" in flowrun(*check, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("command", "loads"),
    [
        ("flowrun plugin.toml --help", False),
        ("flowrun plugin.toml --check", False),
        ("flowrun plugin.toml --list", False),
        ("graphdot plugin.toml", False),
        ("flowrun plugin.toml --check --load-plugins", True),
    ],
)
def test_looking_at_a_graph_loads_no_plugin(project, bin_dir, command, loads):
    traced = shell(f"LD_DEBUG=files {command} 2>&1", project, bin_dir).stdout
    assert ("libmine.so [0]" in traced) == loads


def test_a_resume_notices_another_plugin(project, flowrun, tmp_path):
    plugin = (project / "build/libmine.so").read_bytes()
    (tmp_path / "build").mkdir()
    (tmp_path / "build/libmine.so").write_bytes(plugin)
    (tmp_path / "plugin.toml").write_text((project / "plugin.toml").read_text())
    command = ["plugin.toml", "--preset", "tiny", "--stop-at"]
    flowrun(*command, 2, cwd=tmp_path)
    flowrun(*command, 4, cwd=tmp_path)
    (tmp_path / "build/libmine.so").write_bytes(plugin + b"\0")
    assert "its plugin" in flowrun(*command, 6, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: data.replace(b", interface ", b", interface0"), "from another build"),
        (lambda data: data.replace(b"<flowrun-build>", b"<something-els>"), "no flowrun plugin"),
        (lambda data: b"no ELF" + data, "cannot load the plugin"),
    ],
)
def test_a_wrong_plugin_is_refused(project, flowrun, tmp_path, change, reason):
    (tmp_path / "other.so").write_bytes(change((project / "build/libmine.so").read_bytes()))
    (tmp_path / "g.toml").write_text("format = 1\nextends = 'autoencoder'\nplugins = ['other.so']")
    refused = flowrun(tmp_path / "g.toml", cwd=tmp_path, status=2)
    assert "g.toml:3:12" in refused.stderr
    assert reason in refused.stderr


def test_a_plugins_layer_is_checked_and_described(project, flowrun):
    describe = ["snake.toml", "--describe", "codec", "--load-plugins"]
    assert re.search(r"1 +snake +8\n", flowrun(*describe, cwd=project).stdout)
    wrong = 'model.codec.layers=[{ type = "snake", in = 0 }]'
    assert "in must be at least 1" in flowrun(*describe, wrong, cwd=project, status=2).stderr


@pytest.fixture(scope="module")
def environment(python_models, bin_dir, source_dir, tmp_path_factory):
    """The bin folder of a new Python environment, into which pip has installed a wheel."""
    folder = tmp_path_factory.mktemp("pip")
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index"]
    build = ["--no-build-isolation", f"--config-settings=build={bin_dir.parent}"]
    subprocess.run([*pip, "wheel", *offline, *build, "-w", folder, source_dir], check=True)
    venv.create(folder / "env", symlinks=True)
    packages = next(folder.glob("env/lib/*/site-packages"))
    (packages / "torch.pth").write_text(str(Path(torch.__file__).parents[1]))
    (packages / "only_here.py").write_text(
        "import torch\ndef net(): return torch.nn.Conv1d(1, 1, 1)"
    )
    install = ["--python", folder / "env/bin/python", "install", *offline, *folder.glob("*.whl")]
    subprocess.run([*pip, *install], check=True)
    return folder / "env/bin"


def test_a_wheel_trains_a_model_of_its_environment(environment, tmp_path):
    model = """'model.codec={type="python", class="only_here:net"}'"""
    script = f"flowrun autoencoder --preset tiny --device standin {model}"
    script += "; graphdot encodec; command -v flowrun"
    result = shell(script, tmp_path, environment)
    assert result.returncode == 0, result.stdout
    assert result.stdout.endswith(f"{environment}/flowrun\n")
    assert (tmp_path / "runs/autoencoder-tiny/checkpoints/latest/codec.safetensors").exists()


def test_a_wheel_carries_its_libraries(environment, tmp_path):
    traced = shell("LD_DEBUG=libs flowrun --version", tmp_path, environment).stdout
    loaded = re.findall(r"calling init: (.*)", traced.rpartition("initialize program")[0])
    last_start = max(n for n, path in enumerate(loaded) if "/ld-linux" in path)
    systems = {
        Path(path).name.split(".")[0]
        for path in loaded[last_start + 1 :]
        if "/site-packages/" not in path
    }
    assert any("/carried/libsndfile" in path for path in loaded)
    assert systems <= {
        "libc",
        "libm",
        "libdl",
        "librt",
        "libpthread",
        "libgcc_s",
        "libstdc++",
        "libutil",
    }

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from uvos_jax.cli import main

# Compiling is most of the suite's time, and this halves it. Child processes inherit it.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_backend_optimization_level=0"
jax.config.update("jax_num_cpu_devices", 4)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Only their own `make` targets collect these.
collect_ignore = [n for n in ("oracles", "gpu") if not any(f"tests/{n}" in w for w in sys.argv)]


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps tests out of the user's cache, and lets them share compiled programs."""
    folder = tmp_path_factory.mktemp("cache")
    os.environ["UVOS_CACHE"] = str(folder)
    os.environ.pop("TFDS_DATA_DIR", None)
    shared = folder.parents[1] if "PYTEST_XDIST_WORKER" in os.environ else folder.parent
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(shared / "compiled")
    jax.config.update("jax_compilation_cache_dir", str(shared / "compiled"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UVOS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def ordinary(tmp_path_factory):
    """Small files as people really save them, and their right answers."""
    root = tmp_path_factory.mktemp("ordinary")
    script = Path(__file__).with_name("make_ordinary_inputs.py")
    subprocess.run([sys.executable, script, root], check=True, capture_output=True)
    return root, json.loads((root / "expected.json").read_text("utf-8"))["cases"]


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Generated clips and stills in the layouts of DAVIS 2016 and DUTS."""
    from tests.helpers import write_small_data

    return write_small_data(tmp_path_factory.mktemp("data"))


@pytest.fixture
def real():
    """Finds a folder of real data under $UVOS_DATA, or skips."""

    def find(name):
        path = Path(os.environ.get("UVOS_DATA", "data"), name)
        if not path.exists():
            pytest.skip(f"needs {name} under $UVOS_DATA")
        return path

    return find


@pytest.fixture
def uvos(capsys):
    """Runs the command. Returns its output, or with `fails` its message."""

    def run(*words, fails=False):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        return err if fails else out

    return run


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """The command then runs in an empty folder, and takes what is red for the object."""
    from tests.stand_in import StandIn

    monkeypatch.chdir(tmp_path)
    return StandIn().serve_the_command(monkeypatch)

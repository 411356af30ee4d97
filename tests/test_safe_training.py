"""Training loses no file, claims no save that failed, and keeps its cache within bounds."""

import errno
import os
import signal
import time

import numpy as np
import pytest
from etils import epath

import uvos_jax
from tests.helpers import SMALL, tiny_arguments, tiny_config
from uvos_jax import InputError
from uvos_jax.cache_limit import mark_used, within_limit
from uvos_jax.training import logbook
from uvos_jax.training.input.pipeline import Pipeline
from uvos_jax.training.lock import hold, lease


@pytest.mark.parametrize("name", ["settings.json", "log.jsonl", "scores/davis16-val.json"])
def test_someone_elses_files_are_not_replaced(data, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{\n "step": 1}\n')
    with pytest.raises(InputError, match=f"not its own.*\n.*{name.partition('/')[0]}"):
        uvos_jax.train(tiny_config(SMALL), tmp_path, data)
    assert (tmp_path / name).read_text() == '{\n "step": 1}\n'


@pytest.mark.parametrize("is_stopped", [True, False])
def test_a_save_that_fails_is_never_called_saved(
    uvos, data, tmp_path, monkeypatch, caplog, is_stopped
):
    rename = os.rename

    def fill_the_disk(source, target, **options):
        if "checkpoints" in str(target):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return rename(source, target, **options)

    monkeypatch.setattr("os.rename", fill_the_disk)
    if is_stopped:
        monkeypatch.setattr(
            logbook.Logbook, "picture", lambda *_: signal.raise_signal(signal.SIGTERM)
        )
    arguments = tiny_arguments(SMALL, "steps=4", "validation=None")
    message = uvos("train", *arguments, "--data", data, "--workdir", tmp_path, fails=True)
    assert "failed (No space left on device). The same command resumes from step 0" in message
    assert "saved" not in message and "Traceback" not in message + caplog.text


def test_a_long_recipe_on_a_few_masks_looks_at_few_positions(data, monkeypatch):
    pipeline, looked_at = Pipeline(tiny_config(SMALL, "steps=1000000"), data), []
    look_up = type(pipeline.order).__getitem__
    monkeypatch.setattr(
        type(pipeline.order), "__getitem__", lambda own, i: looked_at.append(i) or look_up(own, i)
    )
    list(pipeline.fill_caches())
    assert 16 <= len(looked_at) < 100


def test_without_flock_a_lease_holds_the_work_directory(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "not implemented")

    monkeypatch.setattr("fcntl.flock", no_locks)
    monkeypatch.setattr("time.sleep", lambda _: None)
    for marker in ".lock", ".lease":
        (tmp_path / marker).write_text("left by a killed job")
    with hold(epath.Path(tmp_path)):
        assert "killed" not in (tmp_path / ".lease").read_text()


def test_a_lease_outlasts_a_failed_write(tmp_path, monkeypatch):
    workdir, failures = epath.Path(tmp_path), [OSError("busy")]
    write = type(workdir).write_text

    def flaky(path, text):
        if failures:
            raise failures.pop()
        return write(path, text)

    with lease(workdir, beat=0.01):
        monkeypatch.setattr(type(workdir), "write_text", flaky)
        while failures:
            time.sleep(0.01)
        with pytest.raises(InputError, match="another job"), lease(workdir, 0.3):
            pass


def test_an_object_stores_log_is_rewritten_seldom_and_loses_nothing(tmp_path, monkeypatch):
    book, texts, clock = (
        logbook.Logbook(epath.Path(tmp_path), tiny_config(SMALL), 0, 99),
        [""],
        [0.0],
    )

    class Remote:
        __str__ = lambda _: "gs://bucket/log.jsonl"  # noqa: E731
        read_text, write_text = staticmethod(lambda: texts[-1]), staticmethod(texts.append)

    book.file, start = Remote(), time.monotonic()
    monkeypatch.setattr(logbook, "time", type("Clock", (), {
        "monotonic": lambda: start + clock[0], "sleep": lambda _: None
    }))  # fmt: skip
    for step in range(1, 100):
        clock[0] = step / 8
        book.progress(step, {"loss": 1, "samples_per_second": 1, "input_wait": 0})
    book.close()
    assert len(texts) == 1 + 3 and texts[-1].count("\n") == 99


def test_the_cache_drops_what_was_used_longest_ago_and_only_its_own_files(empty_cache, monkeypatch):
    names = (
        "notes.npy",
        "cues/a/00/0.npy",
        "views/b/00/1.safetensors",
        "cues/a/00/2.npy",
        "compiled/3-cache",
    )
    files = [empty_cache / name for name in names]
    for age, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(np.zeros(1000, np.uint8))
        os.utime(file, (age, age))
    for limit, left in ("0.000003", [1, 1, 0, 1, 1]), ("0", [1, 1, 0, 0, 0]):
        monkeypatch.setenv("UVOS_CACHE_GB", limit)
        with within_limit():
            assert mark_used(files[1]) and not mark_used(empty_cache / "absent")
        assert [file.exists() for file in files] == left
    monkeypatch.setenv("UVOS_CACHE_GB", "lots")
    with pytest.raises(InputError, match="number of gigabytes"), within_limit():
        pass

"""Batches, `--resume`, and what a log says."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import save, tiny_model
from tests.recording import record, shown
from tests.stand_in import contents, red_squares
from uvos_jax import progress
from uvos_jax.cli import main
from uvos_jax.datasets.generated import generate_clip
from uvos_jax.media.marks import checksum_of
from uvos_jax.weights import export_model

KINDS = {
    "mp4": ("libx264", "yuv420p"),
    "mov": ("mjpeg", "yuvj420p"),
    "mkv": ("ffv1", "yuv444p"),
    "webm": ("libvpx", "yuv420p"),
    "avi": ("mpeg4", "yuv420p"),
}
KILLED = """
import os, signal, sys
import jax
jax.config.update("jax_num_cpu_devices", 4)  # as in the test's process: it sets XLA's threads
from uvos_jax.cli import main
from uvos_jax.inference import writing
write_png, written = writing.write_png, []
def write_until_killed(file, *rest):
    write_png(file, *rest)
    written.append(file)
    if len(written) == 4 * 4 + 12:
        os.truncate(file, 90)
        os.kill(os.getpid(), signal.SIGKILL)
writing.write_png = write_until_killed
main(sys.argv[1:])
"""


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.fixture
def clip(stand_in):
    return record(Path("clip.mp4"), red_squares(12))


def stop_once(stand_in, after, number=signal.SIGTERM):
    calls = itertools.count(1)
    stand_in.midway = lambda: next(calls) == after and signal.raise_signal(number)


def test_ten_videos_survive_a_kill_and_end_as_an_unbroken_run_does(uvos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_model(tiny_model(depth=False), Path("tiny"))
    Path("videos").mkdir()
    for n, (suffix, kind) in enumerate([*KINDS.items()] * 2):
        scene = generate_clip(n, 20 if n == 5 else 4, 48 + 16 * (n % 2), 96 + 32 * (n % 2))
        record(Path(f"videos/{n}.{suffix}"), [frame for frame, _, _ in scene], *kind)
    truncate(Path("videos/2.mkv"))
    command = "segment", "videos", "--weights", "tiny", "--mode", "soft", "-o"

    log = uvos(*command, "unbroken", fails=True)
    assert "9 of 10 inputs are done; 1 failed:\n  videos/2.mkv: the file is truncated" in log
    killed = subprocess.run([sys.executable, "-c", KILLED, *command, "out"], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert killed.stderr.endswith(b"[6/10] videos/5.mp4\n")
    assert not Path("out/5").exists()
    kept = min(Path("out").glob(".partial-*/draft/*.png"))
    age = kept.stat().st_mtime_ns

    assert "4 of them by an earlier run" in uvos(*command, "out", "--resume", fails=True)
    assert contents(Path("out")) == contents(Path("unbroken"))
    assert Path("out/5", kept.name).stat().st_mtime_ns == age


@pytest.mark.parametrize("output", ["out", "out.jsonl", "out.mp4", "out.mkv", "out.webm"])
def test_a_stopped_job_says_why_and_resumes_to_the_same_bytes(uvos, stand_in, clip, output):
    uvos("segment", clip, "-o", f"whole/{output}")
    stop_once(stand_in, after=12)
    log = uvos("segment", clip, "-o", f"parts/{output}", fails=True)
    continues = output in ("out", "out.jsonl")
    assert log.startswith("uvos: stopped by SIGTERM\n")
    assert ("--resume" in log) == continues
    assert not Path("parts", output).exists()

    stand_in.judged.clear()
    assert "12 frames" in uvos("segment", clip, "-o", f"parts/{output}", "--resume")
    assert contents(Path("parts")) == contents(Path("whole"))
    stand_in.judged.clear()
    assert "finished already" in uvos("segment", clip, "-o", f"parts/{output}", "--resume")
    assert not stand_in.judged


def test_resuming_does_only_the_missing_frames_and_mends_a_broken_line(
    uvos, stand_in, clip, monkeypatch
):
    monkeypatch.setattr("uvos_jax.runtime.threads.usable_cores", lambda: 1)
    whole = uvos("segment", clip, "-o", "-")
    stop_once(stand_in, after=8, number=signal.SIGINT)
    assert "interrupted" in uvos("segment", clip, "-o", "a.jsonl", fails=True)
    (draft,) = Path().glob(".partial-*/draft.jsonl")
    os.truncate(draft, whole.index('{"frame": "00005"') - 1)
    stand_in.judged.clear()
    assert "4 of them from the stopped run" in uvos("segment", clip, "-o", "a.jsonl", "--resume")
    assert stand_in.judged == [f"{n:05d}" for n in range(4, 12)]
    assert Path("a.jsonl").read_text() == whole


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize("output", ["out", "out.jsonl"])
def test_resuming_refuses_other_settings_weights_or_input(
    uvos, stand_in, clip, monkeypatch, output, is_finished
):
    monkeypatch.setattr("uvos_jax.runtime.threads.usable_cores", lambda: 1)
    stop_once(stand_in, after=0 if is_finished else 8)
    uvos("segment", clip, "-o", f"o/{output}", fails=not is_finished)
    command, before = ("segment", clip, "-o", f"o/{output}", "--resume"), contents(Path("o"))
    for option in ["--threshold", 0.6], ["--flip"], ["--end", 0.2], ["--mode", "objects"]:
        assert f"with another {option[0]};" in uvos(*command, *option, fails=True)
    stand_in.model.variables = {"bias": 1.0}
    assert "another --weights" in uvos(*command, fails=True)
    record(clip, red_squares(12)[::-1])
    assert "the input has changed" in uvos(*command, fails=True)
    assert contents(Path("o")) == before
    assert "12 frames\n" in uvos(*command, "--overwrite")


def test_a_copied_job_resumes_and_a_changed_background_does_not(uvos, stand_in, clip):
    save(Path("wall.png"), red_squares(1)[0])
    uvos("segment", clip, "-o", "a.mp4", "--background", "wall.png")
    for name in "clip.mp4", "wall.png", "a.mp4":
        shutil.copy(name, f"copy-{name}")
    command = "segment", "copy-clip.mp4", "-o", "copy-a.mp4", "--resume", "--background"
    assert "finished already" in uvos(*command, "copy-wall.png")
    save(Path("wall.png"), red_squares(2)[1])
    assert "another --background" in uvos(*command, "wall.png", fails=True)


def test_a_long_input_is_sampled_to_its_last_byte(tmp_path):
    def checksum(content):
        (tmp_path / "long").write_bytes(content)
        return checksum_of(tmp_path / "long", most_blocks=3)

    zeros = bytes(5 * 2**20 + 7)
    assert len({checksum(b"\1" + zeros), checksum(zeros + b"\1"), checksum(zeros + b"\0")}) == 3


def test_two_runs_do_not_write_one_result(uvos, stand_in, clip, capsys):
    def second_run():
        stand_in.midway = lambda: None
        assert main(["segment", str(clip), "-o", "out", "--resume"]) == 1
        assert "another run is writing it" in capsys.readouterr().err

    stand_in.midway = second_run
    uvos("segment", clip, "-o", "out")
    assert len(shown(Path("out"))) == 12


def test_bad_inputs_leave_nothing_and_the_rest_go_on(uvos, stand_in, clip):
    for n in range(9):
        save(Path(f"frames/{n}.png"), red_squares(1)[0])
    truncate(Path("frames/8.png"))
    record(Path("odd.mp4"), red_squares(2, 50, 70))
    judge = stand_in.judge
    stand_in.judge = lambda frame: judge(frame) if len(frame.pixels) == 48 else 1 / 0
    log = uvos("segment", "gone.mp4", "frames", "odd.mp4", clip, "-o", "out", fails=True)
    summary = log.partition("1 of 4 inputs are done; 3 failed:\n")[2].splitlines()
    assert [line.split(":")[0].strip() for line in summary] == [
        "gone.mp4",
        "frames/8.png",
        "odd.mp4",
    ]
    assert [path.name for path in Path("out").iterdir()] == ["clip"]


def test_names_stay_text(uvos, stand_in, clip):
    names = ["007", "1e3", "[bold]a", "%05d", "a:b", "-x", "é 猫", "two.mp4", os.fsdecode(b"\xff")]
    Path("in").mkdir()
    for name in [f"{name}.MP4" for name in names] + ["same.mp4", "Same.mov", "._007.MP4"]:
        shutil.copy(clip, Path("in", name))
    save(Path("in/007.jpg"), red_squares(1)[0])
    for format, suffix in ("png", ""), ("jsonl", ".jsonl"):
        command = "segment", "in", "-o", format, "--format", format, "--end", 0.04
        uvos(*command)
        made = {path.name for path in Path(format).glob("[!.]*")}
        assert made == {name + suffix for name in [*names, "same-mp4", "Same-mov"]}
        assert uvos(*command, "--resume").count("finished already") == 11


def test_frames_beside_their_video_are_one_clip(uvos, stand_in, clip):
    for n in range(3):
        save(Path(f"{n}.png"), red_squares(1)[0])
    assert uvos("segment", ".", "-o", "out") == "out: 3 frames\n"


def test_a_log_gets_plain_lines_at_growing_intervals(monkeypatch, capsys):
    monkeypatch.setattr(progress, "monotonic", itertools.count().__next__)
    assert list(progress.track(range(40), "[a].mp4", 20, "frames")) == list(range(40))
    assert capsys.readouterr().err.splitlines() == [
        "[a].mp4: 6 of 20 frames, 1.0 frames/s, 0:00:14 left",
        "[a].mp4: 16 of 20 frames, 1.0 frames/s, 0:00:04 left",
        "[a].mp4: 36 frames, 1.0 frames/s",
    ]

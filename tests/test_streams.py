"""Standard input, pipes, a server of the test's own, and pictures in memory."""

import http.server
import io
import json
import os
import queue
import signal
import threading
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import uvos_jax
from tests.helpers import tiny_model
from tests.recording import record, shown
from tests.stand_in import red_squares
from uvos_jax.inference import Segmenter
from uvos_jax.media import stream
from uvos_jax.settings import Settings

FRAMES = red_squares(40)
PATIENCE = 60  # seconds, which only a failing test waits


@pytest.fixture
def feed():
    """Makes standard input a pipe, into which a thread writes what it is given."""
    original = os.dup(0)

    def start(content):
        reading, writing = os.pipe()
        os.dup2(reading, 0)
        os.close(reading)

        def write():
            with open(writing, "wb", buffering=0) as pipe:  # noqa: PTH123
                content(pipe) if callable(content) else pipe.write(content)

        threading.Thread(target=write, daemon=True).start()

    yield start
    os.dup2(original, 0)
    os.close(original)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The URL of the test's folder. The answer for `silent.mkv` never comes."""
    is_over = threading.Event()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            is_over.wait() if self.path == "/silent.mkv" else super().do_GET()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        is_over.set()
        server.shutdown()


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.mp4"])
def test_a_stream_gives_what_its_file_does(uvos, stand_in, feed, served, name):
    muxer = {"movflags": "+faststart"} if name == "a.mp4" else {}
    record(Path(name), FRAMES, muxer=muxer, sounds=[("aac", 48000, "eng")])
    span = "--start", 0.2, "-o", "-"
    expected = uvos("segment", name, *span)
    feed(Path(name).read_bytes())
    assert uvos("segment", "-", *span) == expected
    assert uvos("segment", f"{served}/{name}", *span) == expected
    masks = uvos_jax.segment(stand_in, f"{served}/{name}", end=0.2)
    np.testing.assert_array_equal(list(masks), list(uvos_jax.segment(stand_in, name, end=0.2)))


def test_a_broadcast_is_joined_at_its_next_key_frame(uvos, stand_in, feed):
    content = record(Path("a.ts"), FRAMES, options={"g": "20", "sc_threshold": "0"}).read_bytes()
    feed(content[len(content) // 188 // 4 * 188 :])
    assert uvos("segment", "-", "-o", "out") == "out: 20 frames\n"


def test_a_named_pipe_is_a_stream(uvos, stand_in):
    content = record(Path("a.mkv"), FRAMES).read_bytes()
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=(content,), daemon=True).start()
    assert uvos("segment", "pipe", "-o", "out") == "out: 40 frames\n"


@pytest.mark.parametrize("output", ["mp4", "webm"])
@pytest.mark.parametrize("span", [(), ("--start", 0.4, "--end", 1.2)])
def test_a_streams_sound_is_kept(uvos, stand_in, feed, output, span):
    def sound(path):
        with av.open(path) as container:
            return np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])

    feed(record(Path("a.mkv"), FRAMES, sounds=[("aac", 48000, "eng")]).read_bytes())
    uvos("segment", "-", "-o", f"piped.{output}", *span)
    uvos("segment", "a.mkv", "-o", f"file.{output}", *span)
    np.testing.assert_array_equal(sound(f"piped.{output}"), sound(f"file.{output}"))


@pytest.mark.parametrize("output", ["out", "out.mp4", "out.jsonl"])
def test_a_stopped_stream_keeps_its_frames_under_another_name(uvos, stand_in, feed, output):
    feed(record(Path("a.mkv"), FRAMES).read_bytes())
    stand_in.midway = lambda: len(stand_in.judged) == 30 and signal.raise_signal(signal.SIGINT)
    kept = Path(uvos("segment", "-", "-o", output, fails=True).partition(" are in ")[2].strip())
    assert sorted(path.stem for path in Path().iterdir()) == ["a", "out-partial"]
    assert 12 < len(kept.read_text().splitlines() if "json" in output else shown(kept)) <= 30


def test_broken_streams_are_explained_without_their_secrets(
    uvos, stand_in, feed, served, monkeypatch
):
    noise = np.random.default_rng(0).integers(0, 256, FRAMES.shape, np.uint8)
    whole = record(Path("a.mkv"), noise).read_bytes()
    for content, cause in [
        (b"", "cannot be read"),
        (b"no video" * 99, "cannot be read"),
        (whole[: len(whole) // 2], "broke off"),
        (record(Path("a.mp4"), noise, options={"crf": "1"}).read_bytes(), "index at its end"),
    ]:
        feed(content)
        message = uvos("segment", "-", "-o", "-", fails=True)
        assert message.startswith("uvos: standard input: ") and cause in message
    private = served.replace("//", "//me:secret@") + "/gone.mp4?key=secret"
    message = uvos("segment", private, "-o", "out", fails=True)
    assert message.startswith(f"uvos: {served}/gone.mp4: ") and "404" in message
    assert "cannot be resumed" in uvos("segment", private, "-o", "out", "--resume", fails=True)
    monkeypatch.setattr(stream, "SILENCE_LIMIT", 0.1)
    assert "no data came" in uvos("segment", f"{served}/silent.mkv", "-o", "out", fails=True)


def test_a_cameras_line_is_printed_once_the_next_frame_has_arrived(
    uvos, stand_in, feed, monkeypatch
):
    segmenter = Segmenter(tiny_model(depth=False), Settings(per_frame=True))
    monkeypatch.setattr("uvos_jax.cli.options.segmenter_of", lambda _: segmenter)
    printed, answers = queue.Queue(), []
    noise = np.random.default_rng(0).integers(0, 256, (12, 48, 64, 3), np.uint8)

    class Reader(io.StringIO):
        write = staticmethod(printed.put)

    def film(pipe):
        with av.open(pipe, "w", "nut", container_options={"flush_packets": "1"}) as output:
            video = output.add_stream("libx264", rate=25, options={"tune": "zerolatency"})
            video.width, video.height = 64, 48
            for t, pixels in enumerate(noise):
                output.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
                while t >= 8 and len(answers) < t:  # FFmpeg studies the first few
                    answers.append(json.loads(printed.get(timeout=PATIENCE))["frame"])

    feed(film)
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", Reader())
        uvos("segment", "-", "-o", "-", "--per-frame")
    assert answers == [f"{t:05d}" for t in range(11)]

    camera = iter(FRAMES)
    next(uvos_jax.segment(segmenter, camera))
    assert len(list(camera)) == len(FRAMES) - 2


def test_pil_images_and_single_arrays_are_read_as_their_files_are(stand_in):
    def masks(source):
        return np.array(list(uvos_jax.segment(stand_in, source)))

    expected, images = FRAMES[:3, ..., 0] > 127, [Image.fromarray(frame) for frame in FRAMES[:3]]
    for source, count in (FRAMES[0], 1), (images[0], 1), (FRAMES[:3], 3), (iter(images), 3):
        np.testing.assert_array_equal(masks(source), expected[:count], strict=True)

    turned = Image.Exif()
    turned[0x0112] = 6
    images[0].save("turned.jpg", exif=turned)
    images[0].save("moving.webp", save_all=True, append_images=images[1:], lossless=True)
    Image.fromarray(FRAMES[0, ..., 0] * np.uint16(257)).save("deep.png")
    Image.fromarray(np.dstack([FRAMES[0], FRAMES[9, ..., 0]])).save("alpha.png")
    for name in "turned.jpg", "moving.webp", "deep.png", "alpha.png":
        with Image.open(name) as image:
            np.testing.assert_array_equal(masks(image), masks(name), strict=True)
    with pytest.raises(uvos_jax.InputError, match=r"not uint8 \(48, 64\)"):
        masks(FRAMES[0, ..., 0])

"""Timing, sound and damage in video files, without a network."""

import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import make_ordinary_inputs as scene
from uvos_jax import InputError
from uvos_jax.media.opening import open_footage
from uvos_jax.media.pictures import natural_order
from uvos_jax.media.video_writer import write_video

CONTAINERS = ["mp4", "mov", "mkv", "webm"]


def record(path, count=60, rate=Fraction(30000, 1001), sound="aac", codec="libx264", **muxer):
    """Frame t has the grey level 4t, and a beep starts at one second."""
    with av.open(str(path), "w", container_options=muxer) as output:
        video = output.add_stream(codec, rate=rate, options={"g": "12"})
        video.width, video.height, video.pix_fmt = 64, 48, "yuv420p"
        audio = output.add_stream(sound, rate=48000, layout="mono") if sound else None
        for t in range(count):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 4 * t, np.uint8), "rgb24")
            frame.pts, frame.time_base = t, 1 / rate
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
        if audio:
            ticks = np.arange(int(count / rate * 48000))
            wave = (0.5 * np.sin(ticks * 0.1) * (ticks >= 48000)).astype(np.float32)
            tone = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 48000, 0
            output.mux([*audio.encode(tone), *audio.encode(None)])
    return path


def rewrite(source, target, **span):
    footage = open_footage(source, **span)
    write_video(target, footage, footage)
    return target


def times(path):
    with av.open(str(path)) as container:
        return [frame.pts * frame.time_base for frame in container.decode(video=0)]


def beep(path):
    """When the beep starts after the first picture, and when the sound ends."""
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
    clock = np.concatenate([f.time + np.arange(f.samples) / f.rate for f in frames]) - float(
        times(path)[0]
    )
    wave = np.abs(np.concatenate([f.to_ndarray()[0] for f in frames]).astype(float))
    return clock[np.argmax(wave > wave.max() / 2)], clock[-1]


def levels(footage):
    return [round(frame.pixels.mean() / 4) for frame in footage]


@pytest.mark.parametrize("container", CONTAINERS)
def test_timestamps_survive(ordinary, tmp_path, container):
    ntsc = record(tmp_path / "ntsc.mp4", sound=None)
    for source in ntsc, ordinary[0] / "videos/variable_rate.mp4":
        actual = times(rewrite(source, tmp_path / f"out.{container}"))
        if container in ("mp4", "mov"):
            assert actual == times(source)
        else:  # Matroska counts in milliseconds
            assert actual == pytest.approx(times(source), abs=0.00051)
        assert len(list(open_footage(tmp_path / f"out.{container}"))) == len(actual)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("name", "sound"), [("in.mp4", "aac"), ("in.mov", "pcm_s16le")])
def test_sound_stays_in_step(tmp_path, container, name, sound):
    source = record(tmp_path / name, sound=sound)
    assert beep(rewrite(source, tmp_path / f"all.{container}")) == pytest.approx((1, 2), abs=0.04)
    part = rewrite(source, tmp_path / f"part.{container}", start=0.6, end=1.5)
    start, end = beep(part)
    assert start == pytest.approx(0.4, abs=0.01)
    assert end == pytest.approx(0.9, abs=0.05)


def test_sound_is_copied_not_encoded_again(tmp_path):
    def packets(path):
        with av.open(str(path)) as container:
            return [bytes(packet) for packet in container.demux(audio=0)]

    source = record(tmp_path / "in.mp4")
    assert packets(rewrite(source, tmp_path / "out.mp4")) == packets(source)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi", "clip.ts"])
def test_start_and_end_choose_frames(tmp_path, name):
    source = record(tmp_path / name, rate=Fraction(25), sound=None)
    assert levels(open_footage(source)) == list(range(60))
    assert levels(open_footage(source, 1.16, 1.4)) == list(range(29, 35))
    with pytest.raises(InputError, match="no frame lies between"):
        list(open_footage(source, 9))


@pytest.mark.parametrize("name", ["odd_size.mp4", "phone_rotated_90.mp4", "non_square_pixels.mp4"])
def test_output_looks_as_the_input_plays(ordinary, tmp_path, name):
    source = ordinary[0] / "videos" / name
    before, after = (
        np.array([frame.pixels for frame in open_footage(path)], int)
        for path in (source, rewrite(source, tmp_path / "out.mp4"))
    )
    assert before.shape == after.shape
    assert np.abs(before - after).mean() < 4


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_mirrored_video_is_shown_as_ffmpeg_shows_it(tmp_path, degrees):
    with av.open(str(tmp_path / "selfie.mp4"), "w") as output:
        video = output.add_stream("libx264rgb", rate=25, options={"qp": "0"})
        video.width, video.height, video.pix_fmt = scene.WIDTH, scene.HEIGHT, "rgb24"
        video.set_display_rotation(degrees, hflip=True)
        output.mux(
            [
                *video.encode(av.VideoFrame.from_ndarray(scene.FRAMES[0], "rgb24")),
                *video.encode(None),
            ]
        )
    (frame,) = open_footage(tmp_path / "selfie.mp4")
    np.testing.assert_array_equal(frame.pixels, np.rot90(scene.FRAMES[0], degrees // 90)[:, ::-1])


@pytest.mark.parametrize(("container", "decoder"), [("mov", "prores"), ("webm", "libvpx-vp9")])
def test_alpha_survives(ordinary, tmp_path, container, decoder):
    footage = open_footage(ordinary[0] / "frames/reference")
    frames = (
        f._replace(pixels=np.dstack([f.pixels, m]))
        for f, m in zip(footage, scene.MASKS, strict=False)
    )
    write_video(tmp_path / f"out.{container}", frames, footage)
    codec = av.CodecContext.create(decoder, "r")
    with av.open(str(tmp_path / f"out.{container}")) as video:
        if container == "mov":
            codec = video.streams.video[0].codec_context
            assert codec.profile == "4444"
        pictures = [
            f.to_ndarray(format="rgba") for p in video.demux(video=0) for f in codec.decode(p)
        ]
    assert np.abs(np.array(pictures, int)[..., 3] - scene.MASKS[:8]).mean() < 1


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("a.mkv", "libx264", {}),
        ("a.webm", "libvpx-vp9", {}),
        ("a.avi", "mpeg4", {}),
        ("a.mp4", "libx264", {"movflags": "faststart"}),
    ],
)
def test_a_file_cut_anywhere_is_refused(tmp_path, name, codec, muxer):
    whole = record(tmp_path / name, sound=None, codec=codec, **muxer).read_bytes()
    assert len(list(open_footage(tmp_path / name))) == 60
    for share in np.linspace(0.05, 0.99, 20):
        (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match=name):
            list(open_footage(tmp_path / name))


def test_names_and_tags_are_only_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with av.open("plain.avi", "w") as output:
        output.metadata["title"] = "cafe!"
        video = output.add_stream("mpeg4", rate=25)
        output.mux([*video.encode(av.VideoFrame(640, 480)), *video.encode(None)])
    odd = tmp_path / "take:1 %d.avi"
    odd.write_bytes((tmp_path / "plain.avi").read_bytes().replace(b"cafe!", b"caf\xe9!"))
    assert len(list(open_footage(odd.relative_to(tmp_path)))) == 1


def test_frames_past_the_limit_are_refused_from_their_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 9000 8000 255 ")
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W9000 H8000 F25:1 C420\nFRAME\n")
    for name in "huge.pgm", "huge.y4m":
        with pytest.raises(InputError, match="9000 x 8000 is past the limit"):
            list(open_footage(tmp_path / name))


@given(
    st.lists(st.integers(0, 10**12), unique=True), st.text("ab_ (-", max_size=4), st.integers(0, 6)
)
def test_frames_sort_by_their_numbers(numbers, prefix, padding):
    names = {f"{prefix}{number:0{padding}d}": number for number in numbers}
    assert [names[name] for name in sorted(names, key=natural_order)] == sorted(numbers)


def test_a_program_that_abandons_its_masks_exits_silently(tmp_path):
    record(tmp_path / "clip.mp4", sound=None)
    program = (
        "import sys, uvos_jax; from tests.helpers import tiny_model;"
        "segmenter = uvos_jax.inference.Segmenter(tiny_model(depth=False, refine_edges=False));"
        "masks = uvos_jax.segment(segmenter, sys.argv[1]); print(next(masks).shape)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "clip.mp4"], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("(48, 64)\n", "")

"""Videos as they really come: with open groups, holes, joins, fields, alpha and odd sound."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from tests import make_ordinary_inputs as scene
from tests.recording import X265, distance, record, shown
from uvos_jax import InputError
from uvos_jax.media.opening import open_footage
from uvos_jax.media.video_writer import write_video

CLIP = np.array([np.roll(scene.SMALL_FRAMES[0, :, :64], t, 1) for t in range(24)])
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}
QUICK = {"deadline": "realtime", "cpu-used": "8"}
SAMPLES = Path(__file__).with_name("samples")


def rewrite(source, target):
    footage = open_footage(source)
    write_video(target, footage, footage)
    return target


@pytest.mark.parametrize(
    ("name", "codec", "options", "muxer"),
    [
        ("a.mp4", "libx265", X265, {}),
        ("a.mp4", "libx264", {"g": "8"}, FRAGMENTED),
        ("a.mkv", "libx264", {"x264-params": "keyint=8:open-gop=1"}, {}),
        ("a.mov", "mpeg2video", {"g": "9", "bf": "2"}, {}),
    ],
)
def test_any_start_gives_the_frames_of_a_whole_reading(tmp_path, name, codec, options, muxer):
    path = record(tmp_path / name, CLIP, codec, options=options, muxer=muxer)
    whole = list(open_footage(path))
    for at in range(12, 20):
        part = shown(path, float(whole[at].time), float(whole[at + 3].time))
        np.testing.assert_array_equal(part, [frame.pixels for frame in whole[at : at + 3]])


@pytest.mark.parametrize("start", [1e30, float("nan"), float("inf")])
def test_an_absurd_start_is_refused(tmp_path, start):
    with pytest.raises(InputError, match="start"):
        shown(record(tmp_path / "a.mp4", CLIP[:1]), start)


@pytest.mark.parametrize(
    ("name", "codec", "options", "muxer"),
    [
        ("a.webm", "libvpx", QUICK, {}),
        ("a.webm", "libvpx-vp9", QUICK, {"live": "1"}),
        ("a.mkv", "libx264", {"g": "1"}, {}),
        ("a.mp4", "libx264", {"g": "4"}, FRAGMENTED),
        ("a.avi", "mjpeg", {}, {}),
        ("a.ts", "libx264", {"g": "1"}, {}),
        ("a.flv", "flv", {"g": "1"}, {}),
    ],
)
def test_a_zeroed_tail_or_a_hole_is_refused(tmp_path, name, codec, options, muxer):
    pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    path = record(tmp_path / name, CLIP, codec, pixels, options, muxer=muxer)
    assert len(shown(path)) == len(CLIP)
    whole = path.read_bytes()
    for start, end in (0.5, 1), (0.8, 1), (0.6, 0.8):
        start, end = int(start * len(whole)), int(end * len(whole))
        path.write_bytes(whole[:start] + bytes(end - start) + whole[end:])
        with pytest.raises(InputError, match="damaged"):
            shown(path)


def test_a_hole_inside_one_frame_is_refused_and_a_black_frame_is_not(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1, 256, 256, 3), np.uint8)
    path = record(tmp_path / "a.webm", noise, "libvpx", options=QUICK)
    whole = path.read_bytes()
    path.write_bytes(whole[:8192] + bytes(4096) + whole[12288:])
    with pytest.raises(InputError, match="zeroed"):
        shown(path)
    black = np.zeros((1, 720, 1280, 3), np.uint8)
    assert not shown(record(path, black, "libvpx", options=QUICK)).any()


def joined(folder, firsts, **extras):
    pieces = (
        record(folder / "piece.ts", CLIP[8 * n : 8 * n + 8], first=first, **extras).read_bytes()
        for n, first in enumerate(firsts)
    )
    (folder / "all.ts").write_bytes(b"".join(pieces))
    return folder / "all.ts"


@pytest.mark.parametrize("firsts", [(25, 33, 41), (25, 25, 25), (2000, 25, 9000)])
def test_joined_transport_streams_play_on_with_their_sound(tmp_path, firsts):
    path = joined(tmp_path, firsts, sounds=[("aac", 48000, "eng")], options={"g": "1", "qp": "8"})
    assert distance(shown(path), CLIP) < 4
    assert set(np.diff([frame.time for frame in open_footage(path)])) == {Fraction(1, 25)}
    with av.open(str(rewrite(path, tmp_path / "out.mkv"))) as output:
        frames = list(output.decode(audio=0))
    levels = [np.abs(frame.to_ndarray()).mean() for frame in frames]
    quiet = [frame.time for frame, level in zip(frames, levels, strict=True) if level < 0.05]
    assert max(quiet) == pytest.approx(0.8, abs=0.05)  # where the third piece's beep starts


def test_a_missing_piece_of_a_transport_stream_is_refused(tmp_path):
    with pytest.raises(InputError, match="a part is missing"):
        shown(joined(tmp_path, (25, 41), options={"g": "1"}))


@pytest.mark.parametrize(("codec", "rate"), [("libmp3lame", 11025), ("pcm_u8", 8000)])
def test_sound_at_a_low_rate_is_carried_over(tmp_path, codec, rate):
    path = record(tmp_path / "a.avi", CLIP, "mpeg4", sounds=[(codec, rate, "eng")])
    with av.open(str(rewrite(path, tmp_path / "out.mp4"))) as output:
        heard = sum(frame.samples / frame.rate for frame in output.decode(audio=0))
    assert heard == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm"])
def test_sound_tracks_keep_their_languages(tmp_path, suffix):
    sounds = [("aac", 48000, "jpn"), ("pcm_s16le", 48000, "ita")]
    path = record(tmp_path / "a.mkv", CLIP[:3], sounds=sounds)
    with av.open(str(rewrite(path, tmp_path / f"out.{suffix}"))) as output:
        assert [track.language for track in output.streams.audio] == ["jpn", "ita"]


def flagged(frames, order):
    graph, template = av.filter.Graph(), av.VideoFrame.from_ndarray(frames[0], "rgb24")
    source = graph.add_buffer(template, time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()
    for pixels in frames:
        graph.push(av.VideoFrame.from_ndarray(pixels, "rgb24"))
        frame = graph.pull()
        frame.color_range = 0  # or the encoder would be given full-range samples
        yield frame


@pytest.mark.parametrize("order", ["tff", "bff"])
@pytest.mark.parametrize("is_flagged", [True, False])
def test_interlaced_video_shows_each_first_field(tmp_path, order, is_flagged):
    first, second = scene.FRAMES[0:10:2], scene.FRAMES[1:10:2]
    is_late = np.arange(scene.HEIGHT)[:, None, None] % 2 == (order == "tff")
    woven = np.where(is_late, second, first)
    options = {"crf": "4", "g": "2"} | ({"flags": "+ildct+ilme"} if is_flagged else {})
    frames = flagged(woven, order) if is_flagged else woven
    path = record(tmp_path / "a.mp4", frames, pixels="yuv444p", options=options)
    assert distance(shown(path), first) < distance(woven, first) / 2
    assert [frame.time * 25 for frame in open_footage(path)] == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(shown(path, 0.08, 0.16), shown(path)[2:4])


@pytest.mark.parametrize("step", [0, 1, 2, 3])
def test_progressive_video_is_not_taken_for_interlaced(tmp_path, step):
    """Stripes of one row and a box that moves down are the nearest things to combing."""
    frames = np.zeros((8, 64, 64, 3), np.uint8)
    frames[:, ::2, :16] = 255
    for t, frame in enumerate(frames):
        frame[4 + step * t : 24 + step * t, 20:60] = 200
    path = record(tmp_path / "a.mkv", frames, "ffv1", "bgr0")
    np.testing.assert_array_equal(shown(path), frames)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.mov", "qtrle", "argb"),
        ("a.webm", "libvpx-vp9", "yuva420p"),
    ],
)
def test_a_videos_alpha_is_read(tmp_path, name, codec, pixels):
    frames = np.concatenate([scene.FRAMES[:2], scene.MASKS[:2, ..., None]], -1)
    path = record(tmp_path / name, frames, codec, pixels)
    assert distance([frame.alpha for frame in open_footage(path)], scene.MASKS[:2]) < 1


def test_the_unused_fourth_byte_of_a_screen_recording_is_no_alpha(tmp_path):
    frames = np.pad(CLIP[:2], [(0, 0)] * 3 + [(0, 1)])
    path = record(tmp_path / "a.avi", frames, "huffyuv", "bgra")
    assert [frame.alpha for frame in open_footage(path)] == [None, None]


def test_twelve_bits_in_a_sixteen_bit_video(tmp_path):
    grey = np.array([scene.grey(frame) for frame in CLIP[:2]])
    frames = [av.VideoFrame.from_ndarray(g.astype(np.uint16) * 16, "gray16le") for g in grey]
    path = record(tmp_path / "a.mkv", frames, "ffv1", "gray16le")
    assert distance(shown(path)[..., 0], grey) < 1


def test_a_heic_is_read_whole_or_refused():
    assert shown(SAMPLES / "with_thumbnail.heic").shape == (1, 128, 128, 3)
    for name, cause in ("tiled", "in tiles"), ("two_pictures", "several pictures"):
        with pytest.raises(InputError, match=cause):
            shown(SAMPLES / f"{name}.heic")

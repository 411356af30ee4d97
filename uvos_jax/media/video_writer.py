"""Writing frames as a video with their own timestamps, and their source's sound."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from uvos_jax.media.footage import Footage, Frame
from uvos_jax.media.marks import fill_in_mark, mark
from uvos_jax.media.sound import copy_sound
from uvos_jax.media.stream import Stream
from uvos_jax.media.video import Video

_BT709 = 1  # in FFmpeg's tags for the matrix, the primaries and the transfer
# Without the last, x264 can give the same frames different bytes from one run to the next.
_H264 = {"preset": "veryfast", "crf": "16", "x264-params": "cpu-independent=1"}
_H264_FAST = {"preset": "ultrafast", "qp": "16"}  # a fixed quantiser needs no look ahead
_LUMA = np.array([0.2126, 0.7152, 0.0722])
# From RGB and 1 to BT.709's Y, Cb and Cr, in video's range of levels.
_TO_YUV = np.array(
    [
        [*_LUMA * 219 / 255, 16],
        [*(np.array([0, 0, 1]) - _LUMA) * 112 / 255 / (1 - _LUMA[2]), 128],
        [*(np.array([1, 0, 0]) - _LUMA) * 112 / 255 / (1 - _LUMA[0]), 128],
    ]
)


def write_video(
    path: Path, frames: Iterable[Frame], source: Footage, stamp: str = "", fast: bool = False
) -> int:
    """Write grey, RGB or RGBA frames, and return their number. Alpha needs .mov, .webm or .mkv.

    `fast` spends less time on compression.
    """
    if isinstance(source, Stream):
        source.keep_sound()
    remaining = iter(frames)
    first = next(remaining)
    with ExitStack() as stack:
        # Matroska's own checksums would not survive the filling in of the mark.
        is_mp4 = path.suffix.lower() in (".mp4", ".mov")
        options = {"movflags": "+faststart"} if is_mp4 else {"write_crc32": "0"}
        options["fflags"] = "+bitexact"  # no random ids, so that a job gives the same bytes again
        output = stack.enter_context(av.open(str(path), "w", container_options=options))
        output.metadata["comment"] = mark(stamp)
        stream = _add_stream(output, first.pixels.shape, source, fast)
        sound = (
            stack.enter_context(closing(copy_sound(source, output)))
            if isinstance(source, Video)
            else iter(())
        )
        heard = next(sound, None) or Fraction(0)

        durations: dict[int, int] = {}  # encoders drop them, and the last one sets the length

        def mux(packets: Iterable[av.Packet]) -> None:
            for packet in packets:
                packet.duration = durations.pop(packet.pts, 0)  # type: ignore[arg-type]
                output.mux(packet)

        count, reformatter = 0, VideoReformatter()
        try:
            for frame in chain([first], remaining):
                picture = _to_yuv(frame.pixels, stream.codec_context.pix_fmt, reformatter)
                picture.pts = round(frame.time / source.time_base)
                picture.time_base = source.time_base
                durations[picture.pts] = round(frame.duration / source.time_base)
                mux(stream.encode(picture))
                while heard < frame.time and (reached := next(sound, None)) is not None:
                    heard = reached
                count += 1
        finally:  # what a stopped stream has given is kept
            mux(stream.encode(None))
        for _ in sound:
            pass
    fill_in_mark(path)
    return count


def _add_stream(
    output: OutputContainer, shape: tuple[int, ...], source: Footage, fast: bool
) -> av.VideoStream:
    has_alpha, container = shape[2:] == (4,), output.format.name
    if has_alpha and container == "mov":
        codec, pixels, options = (
            "prores_ks",
            "yuva444p10le",
            {"profile": "4444", "qmin": "4", "qmax": "4"},
        )
    elif has_alpha or container == "webm":
        codec, pixels = "libvpx-vp9", "yuva420p" if has_alpha else "yuv420p"
        options = {"crf": "18", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"}
    else:  # H.264's 4:2:0 needs even sides. Without B-frames, uneven timestamps survive exactly.
        codec, pixels = "libx264", "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p"
        options = {"bf": "0"} | (_H264_FAST if fast else _H264)
    stream: av.VideoStream = output.add_stream(codec, rate=Fraction(source.rate), options=options)  # type: ignore[assignment]
    context = stream.codec_context
    context.height, context.width, context.pix_fmt = shape[0], shape[1], pixels
    stream.time_base = context.time_base = source.time_base
    context.colorspace = context.color_primaries = context.color_trc = _BT709
    context.color_range = ColorRange.MPEG
    return stream


def _to_yuv(pixels: np.ndarray, target: str | None, reformatter: VideoReformatter) -> av.VideoFrame:
    height, width = pixels.shape[:2]
    if pixels.shape[2:] == (3,) and target == "yuv420p" and not (height % 2 or width % 2):
        # The usual case, in a third of FFmpeg's time.
        luma, *chroma = cv2.split(cv2.transform(pixels, _TO_YUV))
        halved = (cv2.resize(plane, (width // 2, height // 2)) for plane in chroma)
        planes = np.concatenate([luma, *halved], axis=None).reshape(-1, width)
        return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
    layout = {(): "gray", (3,): "rgb24", (4,): "rgba"}[pixels.shape[2:]]
    return reformatter.reformat(
        av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout),
        format=target,
        dst_colorspace=Colorspace.ITU709,
        src_color_range=ColorRange.JPEG,
        dst_color_range=ColorRange.MPEG,
    )

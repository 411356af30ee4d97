"""MPEG streams that were joined end to end. Each piece may start its clock and counters anew."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av

from uvos_jax.media.container import damaged, seconds

JOINABLE = ("mpeg", "mpegts")
_LEAST_STEP, _MOST_STEP = Fraction(-1, 4), 10  # seconds between packets on one clock
_FLAG_LEAD = 3  # packets by which FFmpeg's notice of a broken counter can precede the break


def picture_on_one_clock(
    path: Path | str,
    packets: Iterable[av.Packet],
    rate: Fraction,
    shifts: list[Fraction] | None = None,
) -> Iterator[av.Packet]:
    """Each piece follows the one before. Their shifts, in seconds, are added to `shifts`."""
    shift, last, length = Fraction(0), None, 1 / rate
    for packet in _without_losses(path, packets, rate):
        if packet.dts is not None:
            time = seconds(packet.stream, packet.dts)
            if last is not None and packet.is_keyframe and _is_new_clock(time - last):
                shift += last + length - time
                if shifts is not None:
                    shifts.append(shift)
            last, length = time, seconds(packet.stream, packet.duration) or 1 / rate
        yield shifted(packet, shift)


def sound_on_one_clock(packets: Iterable[av.Packet], shifts: list[Fraction]) -> Iterator[av.Packet]:
    """Sound moves with its piece's picture, and is left out where it overlaps the piece before."""
    shifts = [Fraction(0), *shifts]
    pieces: dict[int, int] = {}
    last: dict[int, Fraction] = {}
    heard: dict[int, Fraction] = {}  # up to the middle of each track's latest packet
    for packet in packets:
        if packet.dts is None:
            continue
        track, time = packet.stream_index, seconds(packet.stream, packet.dts)
        pieces[track] = pieces.get(track, 0) + _is_new_clock(time - last.get(track, time))
        last[track], shift = time, shifts[min(pieces[track], len(shifts) - 1)]
        if track not in heard or time + shift > heard[track]:
            heard[track] = time + shift + seconds(packet.stream, packet.duration) / 2
            yield shifted(packet, shift)


def shifted(packet: av.Packet, shift: Fraction) -> av.Packet:
    ticks = round(shift / seconds(packet.stream, 1))
    packet.pts, packet.dts = (t if t is None else t + ticks for t in (packet.pts, packet.dts))
    return packet


def _is_new_clock(step: Fraction) -> bool:
    return not _LEAST_STEP <= step <= _MOST_STEP


def _without_losses(
    path: Path | str, packets: Iterable[av.Packet], rate: Fraction
) -> Iterator[av.Packet]:
    """A broken counter means lost data, unless a key frame follows it and no frame is missing."""
    watched, lacks_key, last, longest = 0, False, None, 1 / rate
    for packet in packets:
        step = Fraction(0)
        if packet.dts is not None:
            step = seconds(packet.stream, packet.dts - (packet.dts if last is None else last))
            step, last = Fraction(0) if _is_new_clock(step) else step, packet.dts
        if watched:
            watched, lacks_key = watched - 1, lacks_key and not packet.is_keyframe
            if step > longest * 3 / 2 or (lacks_key and not watched):
                raise damaged(path, "a part is missing")
        if packet.is_corrupt:
            watched, lacks_key, packet.is_corrupt = _FLAG_LEAD, True, False
        longest = max(longest, step)
        yield packet
    if lacks_key:
        raise damaged(path, "a part is missing")

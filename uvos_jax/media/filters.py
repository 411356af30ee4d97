"""Chains of FFmpeg's filters."""

from collections.abc import Iterator
from typing import NamedTuple

import av
from av.filter import Graph


class FrameKind(NamedTuple):
    """What a chain is built for. Each piece of a joined video may have its own."""

    width: int
    height: int
    pixel_format: str
    matrix: int
    levels: int

    @classmethod
    def of(cls, frame: av.VideoFrame) -> FrameKind:
        return cls(
            frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range
        )


def filter_chain(kind: FrameKind, *filters: str) -> Graph:
    """Each filter is written as on FFmpeg's command line: "name=key=value:key=value"."""
    source = (
        f"buffer=video_size={kind.width}x{kind.height}:pix_fmt={kind.pixel_format}:time_base=1/1"
        f":colorspace={kind.matrix}:range={kind.levels}"
    )
    graph = Graph()
    nodes = (graph.add(*text.split("=", 1)) for text in (source, *filters, "buffersink"))
    graph.link_nodes(*nodes).configure()
    return graph


def pass_through(graph: Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    """What the chain gives out for one more frame, or for None at the end."""
    graph.vpush(frame)
    while True:
        try:
            yield graph.vpull()
        except av.BlockingIOError, av.EOFError:
            return

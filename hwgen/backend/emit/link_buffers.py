"""How large the link's memories are, and what the link takes of a board."""

from hwgen.gateware.link.packets import TOKEN
from hwgen.gateware.link.protocol import Channel
from hwgen.integer.program import Program
from hwgen.mapping.design import Design
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.board import Board
from hwgen.mapping.devices.technology import TECHNOLOGIES, Technology
from hwgen.mapping.layout import Layout, ceil_div

# A frame that fits its buffer gives an exact cycle count. One that does not gains little from a
# large buffer, so it gets a small one.
_WHOLE_FRAME_BYTES, _CHUNK_BYTES = 4096, 512
_BLOCK_BYTES = 2048  # of one block RAM, except on iCE40
QUEUE_WORDS = _BLOCK_BYTES
_BRIDGE_WITHOUT_BUFFERS = Area(logic_cells=370, flip_flops=172)
_QUEUE_CONTROL = Area(logic_cells=130, flip_flops=38)


def queue_bytes(board: Board | None) -> int:
    """An iCE40 has neither the block RAM nor the logic to spare."""
    return 0 if board and board.family == "ice40" else QUEUE_WORDS - 1


def chunk_beats(layout: Layout, lane_bytes: int, *, whole: bool) -> int:
    """Of the fewest equal chunks. With `whole`, a small frame is one chunk."""
    beat_bytes, beats = layout.lanes * lane_bytes, layout.beats
    if whole and beats * beat_bytes <= _WHOLE_FRAME_BYTES:
        return int(beats)
    return int(ceil_div(beats, ceil_div(beats, max(1, _CHUNK_BYTES // beat_bytes))))


def channel_for(layout: Layout, lane_bytes: int, beats: int) -> Channel:
    return Channel(
        beat_bytes=int(layout.lanes * lane_bytes),
        chunk_beats=beats,
        tail_bytes=int(((layout.row - 1) % layout.lanes + 1) * lane_bytes),
        lines=int(layout.rows),
        line_beats=int(layout.beats_per_row) if layout.rows > 1 else 0,
    )


def port_channels(design: Design, board: Board | None) -> list[Channel]:
    """An engine's buffers do not depend on its model. Others hold a frame, if there is room."""
    ports = [(port.layout, int(port.lane_bits) // 8) for port in design.inputs + design.outputs]
    if design.engine:
        return [_engine_channel(*port, board) for port in ports]
    whole = [_stream_channel(*port, whole=True) for port in ports]
    # One block stays free, since the core's figure is an estimate.
    if board is None or (design.area + _area(whole, board)).bram < board.resources.bram:
        return whole
    return [_stream_channel(*port, whole=False) for port in ports]


def link_area(source: Design | Program, board: Board) -> Area:
    """The link without the core. Until there is a design, each port is taken to have one lane."""
    if isinstance(source, Design):
        return _area(port_channels(source, board), board)
    values = [source.values[port.value] for port in source.inputs + source.outputs]
    ports = [(Layout(value.size, value.size, 1), ceil_div(value.range.bits, 8)) for value in values]
    either = (
        _area([_stream_channel(*port, whole=False) for port in ports], board),
        _area([_engine_channel(*port, board) for port in ports], board),
    )
    return max(either, key=lambda area: area.bram)


def _stream_channel(layout: Layout, lane_bytes: int, *, whole: bool) -> Channel:
    beats = chunk_beats(layout, lane_bytes, whole=whole)
    return channel_for(layout, lane_bytes, max(beats, min(2, int(layout.beats))))


def _engine_channel(layout: Layout, lane_bytes: int, board: Board | None) -> Channel:
    size = _BLOCK_BYTES if queue_bytes(board) else _CHUNK_BYTES
    return channel_for(layout, lane_bytes, max(2, size // int(layout.lanes * lane_bytes)))


def _area(channels: list[Channel], board: Board) -> Area:
    technology = TECHNOLOGIES[board.family]
    area = sum((_buffer_area(c, technology) for c in channels), _BRIDGE_WITHOUT_BUFFERS)
    if queue_bytes(board):
        area += _QUEUE_CONTROL + technology.ram(QUEUE_WORDS, TOKEN.size)[1]
    return area


def _buffer_area(channel: Channel, technology: Technology) -> Area:
    width = 8 * channel.beat_bytes
    counted = (channel.chunk_beats, channel.chunk_beats, channel.beat_bytes, channel.line_beats)
    counter_bits = sum(max(0, count - 1).bit_length() for count in counted)
    control = Area(12 + 1.6 * counter_bits + 0.2 * width, 8 + counter_bits + 1.5 * width)
    if channel.chunk_beats == 1:
        return control
    return control + technology.ram(channel.chunk_beats, width)[1]

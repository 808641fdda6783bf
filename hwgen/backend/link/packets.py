"""Requests and replies as bytes on the line. docs/formats.md gives their layout."""

import struct
import zlib
from dataclasses import dataclass

from hwgen.gateware.link.protocol import ABORT_ESCAPES, ESCAPE, ESCAPE_FLIP, FLAG, LAST, MORE

FLAG_BYTE, _ESCAPE_BYTE = bytes([FLAG]), bytes([ESCAPE])
_ESCAPED = {bytes([code]): bytes([ESCAPE, code ^ ESCAPE_FLIP]) for code in (ESCAPE, FLAG)}
ABORT = _ESCAPE_BYTE * (ABORT_ESCAPES + 1)
_HEADER = struct.Struct("<BBII")


@dataclass(frozen=True)
class Reply:
    sequence: int
    port: int
    design_id: int
    cycles: int
    chunk: bytes


def encode_request(version: int, sequence: int, port: int, chunk: bytes, last: bool) -> bytes:
    body = bytes([sequence, port]) + chunk
    end = bytes([LAST if last else MORE] if version > 1 else [])
    marked = end and bytes([ESCAPE, end[0] ^ ESCAPE_FLIP])
    # With two closing flags, the loss of one does not leave the board waiting.
    rest = marked + _escaped(_crc(body + end)) + 2 * FLAG_BYTE
    return bytes([FLAG, version]) + _escaped(body) + rest


def _escaped(data: bytes) -> bytes:
    for plain, escaped in _ESCAPED.items():
        data = data.replace(plain, escaped)
    return data


def decode_reply(packet: bytes) -> Reply | None:
    """The reply in the bytes between two flags, or None if it is damaged."""
    for plain, escaped in reversed(_ESCAPED.items()):
        packet = packet.replace(escaped, plain)
    body, crc = packet[:-4], packet[-4:]
    if len(body) < _HEADER.size or crc != _crc(body):
        return None
    sequence, port, design_id, cycles = _HEADER.unpack_from(body)
    return Reply(sequence, port, design_id, cycles, body[_HEADER.size :])


def _crc(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")

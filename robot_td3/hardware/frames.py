"""Framing of the serial protocol: SLIP around a type, a sequence number, a payload and a CRC-32."""

import struct
import zlib
from typing import NamedTuple

END, ESC = b"\xc0", b"\xdb"
MAX_FRAME_BYTES = 255
"""Before escaping, CRC included."""
_HEAD = struct.Struct("<BH")
_CRC_RESIDUE = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32.


class Frame(NamedTuple):
    kind: int
    sequence: int
    payload: bytes = b""


def encode(kind: int, sequence: int, payload: bytes = b"") -> bytes:
    body = _HEAD.pack(kind, sequence) + payload
    body += zlib.crc32(body).to_bytes(4, "little")
    # The leading END closes whatever noise or half frame came before.
    return END + body.replace(ESC, b"\xdb\xdd").replace(END, b"\xdb\xdc") + END


class FrameParser:
    """Feed it bytes in any pieces. Whatever is not a whole frame with a right CRC is dropped."""

    def __init__(self) -> None:
        self._tail = b""
        self.rejected = 0

    def feed(self, data: bytes) -> list[Frame]:
        *pieces, tail = (self._tail + data).split(END)
        self._tail = tail[: 2 * MAX_FRAME_BYTES + 1]  # Any longer is too long already.
        frames = []
        for piece in pieces:
            if not piece:
                continue
            body = piece.replace(b"\xdb\xdc", END).replace(b"\xdb\xdd", ESC)
            if 7 <= len(body) <= MAX_FRAME_BYTES and zlib.crc32(body) == _CRC_RESIDUE:
                frames.append(Frame(body[0], body[1] | body[2] << 8, body[3:-4]))
            else:
                self.rejected += 1
        return frames

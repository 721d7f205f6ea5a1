"""Frames as docs/protocol.md gives them, byte by byte, sharing no code with the product."""

import struct


def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0xEDB88320 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def frame(kind, sequence, payload=b""):
    body = struct.pack("<BH", kind, sequence) + payload
    wire = bytearray([0xC0])
    for byte in body + struct.pack("<I", crc32(body)):
        wire += {0xC0: b"\xdb\xdc", 0xDB: b"\xdb\xdd"}.get(byte, bytes([byte]))
    return bytes(wire) + b"\xc0"


def unframe(wire):
    frames, body, escaped = [], bytearray(), False
    for byte in wire:
        if byte == 0xC0:
            if len(body) >= 7 and crc32(body[:-4]) == int.from_bytes(body[-4:], "little"):
                frames.append((body[0], int.from_bytes(body[1:3], "little"), bytes(body[3:-4])))
            body, escaped = bytearray(), False
        elif escaped:
            body.append({0xDC: 0xC0, 0xDD: 0xDB}.get(byte, byte))
            escaped = False
        elif not (escaped := byte == 0xDB):
            body.append(byte)
    return frames

import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from benchmarks.fuzz import fuzz
from robot_td3.hardware.frames import FrameParser, encode
from tests.hardware import stranger

awkward_bytes = st.lists(st.sampled_from([0xC0, 0xDB, 0xDC, 0xDD, 0, 7]), max_size=248).map(bytes)
frames = st.tuples(
    st.integers(0, 255), st.integers(0, 65535), st.one_of(awkward_bytes, st.binary(max_size=248))
)


def test_the_crc_is_the_standard_one():
    assert stranger.crc32(b"123456789") == 0xCBF43926


def test_the_documented_vectors_are_right():
    text = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
    vectors = re.findall(r"\| `(\w\w)` \| (\d+) \| `?([\w ]*)`? \| `(C0 [\w ]+ C0)` \|", text)
    assert len(vectors) >= 10
    for kind, sequence, payload, wire in vectors:
        parts = int(kind, 16), int(sequence), bytes.fromhex(payload.replace("none", ""))
        assert encode(*parts) == stranger.frame(*parts) == bytes.fromhex(wire)


@given(frames)
def test_frames_are_those_that_a_stranger_writes(frame):
    assert encode(*frame) == stranger.frame(*frame)


@given(st.lists(st.tuples(st.binary(max_size=600), frames), max_size=5), st.integers(1, 40))
def test_every_frame_is_found_after_any_noise_and_in_any_pieces(items, size):
    wire, parser = b"".join(noise + stranger.frame(*frame) for noise, frame in items), FrameParser()
    found = [frame for at in range(0, len(wire), size) for frame in parser.feed(wire[at : at + size])]
    assert found == [frame for _, frame in items]


def test_no_change_of_one_byte_gives_another_frame():
    frame = (5, 0xC0DB, b"\x02\x00\x00\xa0\xc0")
    wire = encode(*frame)
    for at in range(len(wire)):
        for byte in range(256):
            assert FrameParser().feed(wire[:at] + bytes([byte]) + wire[at + 1 :]) in ([], [frame])


def test_a_frame_past_the_size_limit_is_dropped():
    assert FrameParser().feed(encode(1, 1, bytes(249)) + encode(1, 2)) == [(1, 2, b"")]


def test_a_short_fuzz_run_finds_nothing():
    assert fuzz(2000, seed=1)["frames accepted"] > 500

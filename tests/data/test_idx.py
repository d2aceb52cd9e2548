import gzip
import tracemalloc

import numpy as np
import pytest

from pullback.data import read_idx
from support.idx_files import CODES, encode, header

ARRAY = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)


@pytest.fixture
def read(tmp_path):
    def read(data, name="file", **options):
        (tmp_path / name).write_bytes(data)
        return read_idx(tmp_path / name, **options)

    return read


def test_numbers_are_big_endian(read):
    assert read(bytes.fromhex("00000b01 00000002 0102 fffe")).tolist() == [258, -2]


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0, 3), (2, 3, 4)])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_type_and_shape(read, dtype, shape, pack):
    array = np.random.default_rng(0).uniform(0, 100, shape).astype(dtype)
    result = read(pack(encode(array)))
    np.testing.assert_array_equal(result, array, strict=True)
    assert result.flags.writeable


def test_a_browser_may_have_unpacked_it(read):
    np.testing.assert_array_equal(read(encode(ARRAY), "file.gz"), ARRAY)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_at_any_byte_is_reported(read, pack):
    data = pack(encode(ARRAY))
    for end in range(len(data)):
        with pytest.raises(ValueError, match="file is cut short"):
            read(data[:end])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"<!DOCTYPE html>", "not an IDX file: it starts with the bytes 3c 21 44 4f"),
        (bytes.fromhex("00000701 00000000"), "not an IDX file"),
        (encode(ARRAY) + b"\0", r"holds more than the shape \(2, 3, 4\)"),
        (gzip.compress(encode(ARRAY), mtime=0)[:-8] + bytes(8), "damaged: CRC"),
        (header("uint8", (2**32 - 1,) * 3), "past the limit of 8,589,934,592 bytes"),
        (header("float64", (0, 2**31, 2**31)), "past the limit"),
    ],
)
def test_bad_files_name_their_fault(read, data, message):
    with pytest.raises(ValueError, match=message):
        read(data)


def test_the_limit_can_be_set(read):
    assert read(encode(ARRAY), max_bytes=24).shape == ARRAY.shape
    with pytest.raises(ValueError, match="limit of 23 bytes"):
        read(encode(ARRAY), max_bytes=23)


def test_a_false_size_allocates_little(read):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="3 of 4,294,967,296 bytes"):
            read(header("uint8", (2**16, 2**16)) + b"abc")
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_fuzzed_files_are_read_faithfully_or_refused(read, tmp_path, pack):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(1000):
        shape = rng.integers(4, size=rng.integers(4))
        array = rng.integers(100, size=shape).astype(rng.choice(list(CODES)))
        data = bytearray(pack(encode(array)))
        for _ in range(rng.integers(1, 4)):  # each replaces, inserts or deletes a few bytes
            at = rng.integers(len(data) + 1)
            data[at : at + rng.integers(3)] = rng.bytes(rng.integers(3))
        try:
            result = read(data)
        except ValueError as error:
            assert str(error).startswith(str(tmp_path)) and "\n" not in str(error)
            outcomes.add("refused")
        else:
            assert encode(result) == (data if pack is bytes else encode(array))
            outcomes.add("read")
    assert outcomes == {"read", "refused"}

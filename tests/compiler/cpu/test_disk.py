"""The folder of the cache: its limit, its privacy, and files that are not as they were written."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pullback.compiler.cpu import disk
from pullback.compiler.cpu.disk import key_of, open_cache

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's owners, modes and signals")

A, B = key_of("a"), key_of("b")
DATA = bytes(range(256)) * 12  # one block, with its checksum


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PULLBACK_CACHE_DIR", str(tmp_path / "new" / "folder"))
    monkeypatch.setenv("PULLBACK_CACHE_MB", "1")
    return open_cache()


def files(cache):
    return [path for path in Path(cache.folder).iterdir() if path.name != "tally"]


def test_what_was_written_is_read(cache):
    cache.write(A, DATA)
    assert (open_cache().read(A), cache.read(B)) == (DATA, None)


def test_the_environment_moves_it_or_turns_it_off(cache, tmp_path, monkeypatch):
    assert Path(cache.folder).parent == tmp_path / "new" / "folder"
    monkeypatch.setattr(disk.platformdirs, "user_cache_dir", lambda name: str(tmp_path / name))
    monkeypatch.setenv("PULLBACK_CACHE_DIR", "")
    assert open_cache() is None and not (tmp_path / "pullback").exists()
    monkeypatch.delenv("PULLBACK_CACHE_DIR")
    assert Path(open_cache().folder).parent == tmp_path / "pullback"
    monkeypatch.setenv("PULLBACK_CACHE_MB", "0")
    assert open_cache() is None
    monkeypatch.setenv("PULLBACK_CACHE_MB", "lots")
    with pytest.raises(ValueError, match="PULLBACK_CACHE_MB must be a whole number"):
        open_cache()


def test_a_folder_that_cannot_be_made_turns_it_off(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PULLBACK_CACHE_DIR", str(tmp_path / "file" / "folder"))
    assert open_cache() is None


def test_every_truncation_and_every_changed_byte_is_a_miss(cache):
    cache.write(A, b"machine code")
    whole = (path := Path(cache.folder, A)).read_bytes()
    for i in range(len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :], whole * 2):
            path.write_bytes(damaged)
            assert cache.read(A) is None
    cache.write(A, DATA)
    assert cache.read(A) == DATA


def test_an_entry_of_another_key_is_a_miss(cache):
    cache.write(A, DATA)
    Path(cache.folder, A).rename(Path(cache.folder, B))
    assert cache.read(B) is None


@posix
@pytest.mark.parametrize("make", ["mkdir", "mkfifo"])
def test_what_is_no_file_is_a_miss(cache, make):
    getattr(os, make)(Path(cache.folder, A))
    assert cache.read(A) is None
    cache.write(A, DATA)
    assert [path.name for path in files(cache)] == [A]


@posix
def test_nobody_else_may_read_or_write_it(cache):
    cache.write(A, DATA)
    folder = Path(cache.folder)
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))


@posix
@pytest.mark.parametrize("bit", [0o020, 0o002])
def test_what_others_may_write_is_not_used(cache, bit):
    cache.write(A, DATA)
    Path(cache.folder, A).chmod(0o600 | bit)
    assert cache.read(A) is None
    Path(cache.folder).chmod(0o700 | bit)
    assert open_cache() is None


@posix
def test_what_another_user_owns_is_not_used(cache, monkeypatch):
    cache.write(A, DATA)
    monkeypatch.setattr(disk, "_USER", os.geteuid() + 1)
    assert cache.read(A) is None and open_cache() is None


@posix
def test_a_read_only_folder_is_still_read(cache, monkeypatch):
    cache.write(A, DATA)
    Path(cache.folder).chmod(0o500)
    if os.geteuid() == 0:  # whom no mode stops

        def refuse(*_):
            raise PermissionError

        monkeypatch.setattr(disk.tempfile, "mkstemp", refuse)
        monkeypatch.setattr(os, "utime", refuse)
    cache.write(B, DATA)
    assert (open_cache().read(A), cache.read(B)) == (DATA, None)


def write_elsewhere(setup):
    script = f"""
import resource, signal
from pullback.compiler.cpu.disk import open_cache
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
{setup}
open_cache().write({A!r}, bytes(50_000))
"""
    return subprocess.run([sys.executable, "-B", "-c", script]).returncode


@posix
def test_a_full_disk_leaves_the_old_entry_and_nothing_else(cache):
    cache.write(A, DATA)
    assert write_elsewhere("") == 0
    assert cache.read(A) == DATA and len(files(cache)) == 1


@posix
def test_a_kill_in_mid_write_leaves_no_entry_and_its_draft_is_swept(cache):
    assert write_elsewhere("signal.signal(signal.SIGXFSZ, signal.SIG_DFL)") < 0
    (draft,) = files(cache)
    assert draft.stat().st_size == 1000 and cache.read(A) is None
    os.utime(draft, (0, 0))
    for i in range(300):
        cache.write(key_of(i), DATA)
    assert not draft.exists()


def test_the_least_recently_used_go_and_sweeps_are_rare(cache, monkeypatch):
    sweeps, sweep = [], disk.Cache._sweep
    monkeypatch.setattr(disk.Cache, "_sweep", lambda self: sweeps.append(sweep(self)))
    stranger = Path(cache.folder, "notes.txt")
    stranger.touch()
    os.utime(stranger, (0, 0))
    for i in range(400):
        open_cache().write(key_of(i), DATA)
        os.utime(Path(cache.folder, key_of(i)), (i, i))
        assert cache.read(key_of(0)) == DATA
        assert len(os.listdir(cache.folder)) - 2 <= (1 << 20) // 4096
    kept = [i for i in range(1, 400) if cache.read(key_of(i))]
    assert len(kept) > 200 and kept == list(range(kept[0], 400))
    assert len(sweeps) == 400 // 32 and stranger.exists()


def test_an_entry_that_would_crowd_out_the_rest_is_not_kept(cache):
    cache.write(A, bytes(1 << 19))
    assert not files(cache)

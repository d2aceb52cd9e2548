"""The cache on disk: bytes by key, in a folder that is private to its user.

An entry is one file, which is renamed into place once it is whole, so processes need no lock. It
begins with a checksum of its key and its contents. Whatever goes wrong with a file is a miss.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Callable

import platformdirs

_DEFAULT_MEGABYTES = 512
_BLOCK = 4096  # what the smallest file takes on a disk
_CHECKSUM = 32  # bytes
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\..*\.part)?")
_USER = os.geteuid() if hasattr(os, "geteuid") else None


def key_of(*parts: object) -> str:
    """A key for values whose `repr` says all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def open_cache() -> Cache | None:
    """The cache that the environment asks for; None if it is off or has no private folder."""
    megabytes = os.environ.get("PULLBACK_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise ValueError(f"PULLBACK_CACHE_MB must be a whole number, not {megabytes!r}.")
    try:
        if not (top := _top_folder()) or not int(megabytes):
            return None
        folder = os.path.join(top, "code" if _USER is None else f"code-{_USER}")
        if not os.path.isdir(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        return Cache(folder, int(megabytes) << 20) if _is_private(os.stat(folder)) else None
    except (OSError, RuntimeError):  # the second is for a user with no home
        return None


def remembered(make: Callable[[], bytes], *parts: object) -> bytes:
    """What `make` gives, from the cache if it is there. The parts must say all that it reads."""
    cache, key = open_cache(), key_of(*parts)
    if (data := cache.read(key) if cache else None) is None:
        data = make()
        if cache:
            cache.write(key, data)
    return data


def _top_folder() -> str | None:
    if (asked := os.environ.get("PULLBACK_CACHE_DIR")) is not None:
        return asked and os.path.abspath(os.path.expanduser(asked))
    folder = platformdirs.user_cache_dir("pullback")
    return folder if os.path.isabs(folder) else None


def _is_private(status: os.stat_result) -> bool:
    """Whether nobody else can have written it. On Windows, the user's own folder sees to that."""
    others_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return _USER is None or (status.st_uid == _USER and not others_write)


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0), 0o600)  # it might be a pipe


class Cache:
    """A folder of at most `limit` bytes, from which the least recently used entries go first.

    A sweep leaves an eighth of the limit free, and the next is due when that has been filled.
    """

    def __init__(self, folder: str, limit: int) -> None:
        self.folder, self._limit, self._slack = folder, limit, limit // 8

    def read(self, key: str) -> bytes | None:
        path = os.path.join(self.folder, key)
        try:
            with open(path, "rb", opener=_open_without_waiting) as file:
                status = os.fstat(file.fileno())
                is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= self._limit
                if not (is_plain and _is_private(status)):
                    return None
                checksum, data = file.read(_CHECKSUM), file.read()
        except OSError:
            return None
        if checksum != _checksum(key, data):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return data

    def write(self, key: str, data: bytes) -> None:
        size = _on_disk(_CHECKSUM + len(data))
        if size > self._slack:
            return
        with contextlib.suppress(OSError):
            self._make_room(size)
            handle, draft = tempfile.mkstemp(".part", f"{key}.", self.folder)
            try:
                with open(handle, "wb") as file:
                    file.write(_checksum(key, data) + data)
                os.replace(draft, os.path.join(self.folder, key))
            except BaseException:
                with contextlib.suppress(OSError):
                    os.unlink(draft)
                raise

    def _make_room(self, size: int) -> None:
        """The tally has one byte for each block that any process has written since the sweep."""
        path = os.path.join(self.folder, "tally")
        with open(path, "ab", buffering=0, opener=_open_without_waiting) as tally:
            if os.fstat(tally.fileno()).st_size * _BLOCK + size > self._slack:
                self._sweep()
                tally.truncate(0)
            tally.write(bytes(size // _BLOCK))

    def _sweep(self) -> None:
        """A draft that a killed process left is an entry that nobody uses, and goes in its turn."""
        files = []
        for name in filter(_OWN_NAME.fullmatch, os.listdir(self.folder)):
            with contextlib.suppress(OSError):  # another process may be sweeping too
                status = os.lstat(path := os.path.join(self.folder, name))
                files.append((status.st_mtime_ns, _on_disk(status.st_size), path))
        room = self._limit - self._slack
        for _, size, path in sorted(files, reverse=True):
            room -= size
            if room < 0:
                with contextlib.suppress(OSError):
                    os.unlink(path)


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK

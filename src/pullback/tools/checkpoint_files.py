"""The files behind a checkpoint: writing one safely, and finding those of a published model."""

import contextlib
import errno
import json
import os
import re
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePath, PureWindowsPath
from typing import IO, Any

_ENDINGS = (".safetensors.index.json", ".safetensors", ".index.json", (".bin", ".pt", ".pth"))
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


class CheckpointError(ValueError):
    """A file is no checkpoint, is damaged, or is of a newer format."""


def write(target: str | os.PathLike[str] | IO[bytes], content: bytes) -> None:
    if isinstance(target, str | os.PathLike):
        if os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target)):
            problem = "A checkpoint does not replace a pipe or a device. Pass it as an open file"
            raise OSError(errno.EINVAL, problem, os.fspath(target))
        _replace(Path(os.path.realpath(target)), content)
        return
    if not hasattr(target, "write"):
        raise TypeError(f"A checkpoint goes to a path or a file, not a {type(target).__name__}.")
    rest: Any = content
    while rest and (count := target.write(rest)) is not None:  # a raw file may take only a part
        rest = memoryview(rest)[count:]


def _replace(path: Path, content: bytes) -> None:
    """Writes beside the file and then renames, which is atomic."""
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # else a power cut could leave the new name on an empty file
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def file_in(folder: Path) -> Path:
    """The index or the one file that holds a folder's weights."""
    names = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    for endings in _ENDINGS:
        found = [name for name in names if name.lower().endswith(endings)]
        if any(re.search(r"-\d+-of-\d+\.\w+$", name) for name in found):
            raise CheckpointError(
                f"{str(folder)!r} holds shards, but lacks their .index.json file."
            )
        if len(found) > 1:
            raise CheckpointError(f"{str(folder)!r} holds {found}. Give the path of one of them.")
        if found:
            return folder / found[0]
    raise CheckpointError(f"{str(folder)!r} is a folder with no .safetensors file in it.")


def as_index(content: bytes) -> Mapping[str, Any] | None:
    """What a sharded checkpoint's index says, if this is one."""
    if content[:64].lstrip(b"\xef\xbb\xbf \t\r\n")[:1] != b"{":
        return None
    try:
        index = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return index if isinstance(index.get("weight_map"), dict) else None


def shard_path(index: Path, name: Any) -> Path:
    """A shard may be a link, as in a download cache, but its name cannot lead elsewhere."""
    parts = PureWindowsPath(name) if isinstance(name, str) else None  # knows both separators
    if parts is None or parts.anchor or ".." in parts.parts:
        raise CheckpointError(f"{str(index)!r} names the shard {name!r}, outside its folder.")
    if not os.path.isfile(path := index.parent / name):
        raise CheckpointError(f"{str(index)!r} names the shard {name!r}, which is missing.")
    return path


def unreadable(content: bytes, name: str, cause: Exception) -> CheckpointError:
    """The error for a file that safetensors has refused."""
    if content.startswith(b"version https://git-lfs"):
        return CheckpointError(f"{name!r} only points to the weights. Fetch them: git lfs pull.")
    # A length of the header may begin like a pickle too.
    if not content.startswith(_PICKLE_STARTS) or content[4:9] == b"\0\0\0\0{":
        return CheckpointError(f"{name!r} is cut short, damaged or no safetensors file ({cause}).")
    converted = str(PurePath(name).parent / f"{PurePath(name).stem}.safetensors")
    converted += ".converted" if converted == name else ""
    return CheckpointError(
        f"{name!r} is a pickle or a zip archive, as torch.save writes them. Loading one can run "
        "code, so Pullback never does. Convert its dict of tensors once, with PyTorch:\n"
        f"    import torch, safetensors.torch; state = torch.load({name!r}, 'cpu', "
        "weights_only=True)\n"
        "    safetensors.torch.save_file({k: v.contiguous().clone() for k, v in state.items()}, "
        f"{converted!r})"
    )

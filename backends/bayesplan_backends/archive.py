"""One file of JSON and arrays: an uncompressed ZIP with nothing in it that can run."""

import json
import math
import os
import secrets
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

FilePath = str | os.PathLike[str]
MANIFEST = "manifest.json"


class UnreadableFile(ValueError):
    """The file is damaged, of another kind, or from a later release."""


def write_archive(
    path: FilePath, kind: str, version: int, content: Any, arrays: Iterable[np.ndarray]
) -> None:
    """Written beside its destination and then renamed, so a failure damages no earlier file."""
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                manifest = {"kind": kind, "format": version, "content": content}
                archive.writestr(MANIFEST, json.dumps(manifest))
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            partial.chmod(path.stat().st_mode)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The header is held to the member's size before anything is allocated."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = member.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biufc" or size != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not an array of numbers of the size that it states")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def read_archive(path: FilePath, kind: str, newest: int) -> tuple[Any, list[np.ndarray]]:
    with Path(path).open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            members = archive.infolist()
            stated = sum(each.file_size for each in members)
            if stated > os.fstat(file.fileno()).st_size or any(m.compress_type for m in members):
                raise ValueError("its contents claim more room than it has")
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["kind"] != kind:
                raise UnreadableFile(f"{path} holds a {manifest['kind']!r:.40}, not a {kind!r}.")
            if manifest["format"] > newest:
                raise UnreadableFile(
                    f"{path} has format {manifest['format']}, and this release reads up to"
                    f" {newest}. Upgrade bayesplan."
                )
            arrays = [_array(archive, f"{number}.npy") for number in range(len(members) - 1)]
            return manifest["content"], arrays
        except (UnreadableFile, MemoryError):
            raise
        except Exception as error:  # a broken ZIP, header or JSON each fail in many ways
            raise damaged(path, error) from error


def damaged(path: FilePath, cause: Exception) -> UnreadableFile:
    reason = " ".join(str(cause).split())[:200]
    return UnreadableFile(f"{path} is damaged, or was not saved by bayesplan: {reason}.")

"""Replacing a file in one step."""

import os
import secrets
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a pipe or a device must not be swapped out
        Path(path).write_bytes(content)
        return
    scratch = target.with_name(f".gpssm-{secrets.token_hex(8)}.part")
    try:
        with scratch.open("xb") as file:
            if target.is_file():
                scratch.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        scratch.unlink(missing_ok=True)

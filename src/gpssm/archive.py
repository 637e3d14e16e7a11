"""The model file: a zip of one JSON document and plain NumPy arrays. It holds no code."""

import io
import json
import os
import secrets
import zipfile
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gpssm import kernels
from gpssm.data import Columns
from gpssm.dynamics.member import Member
from gpssm.dynamics.model import Model
from gpssm.dynamics.structure import Structure
from gpssm.dynamics.units import Scale, Units
from gpssm.errors import DataError
from gpssm.kernels.base import KernelFunction
from gpssm.learning.options import Options
from gpssm.learning.record import Account, Record

FORMAT = 1
DOCUMENT = "gpssm.json"
KERNELS = {
    kind.__name__: kind
    for kind in (kernels.SquaredExponential, kernels.Linear, kernels.Matern, kernels.Sum)
}


def _plain(item: Any, *left_out: str) -> dict[str, Any]:
    return {f.name: getattr(item, f.name) for f in fields(item) if f.name not in left_out}


def _kernel_to_json(kernel: Any) -> dict[str, Any] | None:
    """None where any part of the kernel is the user's own code."""
    if type(kernel) not in KERNELS.values():
        return None
    parts = {k: _kernel_to_json(v) if callable(v) else v for k, v in _plain(kernel).items()}
    return None if None in parts.values() else {"kind": type(kernel).__name__, "parts": parts}


def _kernel_from_json(entry: dict[str, Any]) -> Any:
    parts = entry["parts"].items()
    return KERNELS[entry["kind"]](
        **{name: _kernel_from_json(v) if isinstance(v, dict) else v for name, v in parts}
    )


def _probe(structure: Structure) -> list[float]:
    """A few values of the kernel, by which a different one is noticed."""
    points = np.sin(np.outer([1.0, 2.0, 5.0], 1 + np.arange(structure.states + structure.inputs)))
    with jax.enable_x64(True):
        return np.ravel(structure.gram(points, points)).tolist()


def write_archive(record: Record, path: str | os.PathLike[str]) -> None:
    """Write beside the target and then swap, so that a failure leaves an earlier file intact."""
    members, kernel = [*record.members, record.baseline], _kernel_to_json(record.options.kernel)
    document = {
        "format": FORMAT,
        "columns": asdict(record.columns),
        "units": _plain(record.units),
        "options": _plain(record.options, "kernel"),
        "kernel": kernel,
        "kernel_probe": _probe(record.baseline.model.structure) if kernel is None else None,
        "interval": record.interval,
        "block": record.block,
        "account": asdict(record.account),
        "members": [
            {
                **_plain(member, "model", "extras"),
                "structure": _plain(member.model.structure, "kernel"),
            }
            for member in members
        ],
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(DOCUMENT, json.dumps(document, indent=1, default=lambda a: a.tolist()))
        for index, member in enumerate(members):
            model = member.model
            arrays = model.structure.unpack(model.values)
            arrays |= {"spread": model.spread, "visited": model.visited}
            for name, array in arrays.items():
                with archive.open(f"{index}/{name}.npy", "w") as entry:
                    np.save(entry, array)
    write_atomically(path, content.getvalue())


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


def read_archive(path: str | os.PathLike[str], kernel: KernelFunction | None) -> Record:
    try:
        with zipfile.ZipFile(path) as archive:
            return _record(archive, kernel)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be opened: {error.strerror or error}.") from error
    except Exception as error:  # damage can surface as almost any error of zip, JSON or NumPy
        raise DataError(
            f"{path}: not a gpssm model, or a damaged one. Give a file written by Fit.save "
            "or by gpssm fit -o."
        ) from error


def _record(archive: zipfile.ZipFile, kernel: Any) -> Record:
    document = json.loads(archive.read(DOCUMENT))
    if document["format"] > FORMAT:
        raise DataError(
            f"saved in format {document['format']}, and this version reads up to {FORMAT}. "
            "Upgrade gpssm."
        )
    if document["kernel"] is not None:
        kernel = _kernel_from_json(document["kernel"])
    elif kernel is None:
        raise DataError(
            "fitted with a kernel of your own, and a model file holds no code. "
            "Give the same function again: gpssm.load(path, kernel=...)."
        )

    def member(index: int, entry: dict[str, Any]) -> Member:
        def array(name: str) -> np.ndarray:
            return np.load(io.BytesIO(archive.read(f"{index}/{name}.npy")), allow_pickle=False)

        structure = Structure(**entry.pop("structure"), kernel=kernel)
        model = Model.blank(structure).changed(**{name: array(name) for name in structure.shapes})
        return Member(replace(model, spread=array("spread"), visited=array("visited")), **entry)

    def arrays(entries: dict[str, Any]) -> dict[str, Any]:
        return {k: np.array(v) if isinstance(v, list | float) else v for k, v in entries.items()}

    *members, baseline = (member(*numbered) for numbered in enumerate(document["members"]))
    if document["kernel"] is None and not np.allclose(
        _probe(baseline.model.structure), document["kernel_probe"]
    ):
        raise DataError("that is not the kernel it was fitted with. Give the same function.")
    units, hold = arrays(document["units"]), tuple(document["options"].pop("hold"))
    return Record(
        members,
        baseline,
        Units(Scale(*units["outputs"]), Scale(*units["inputs"]), units["observation_matrix"]),
        Columns(**document["columns"]),
        Options(**arrays(document["options"]), hold=hold, kernel=kernel),
        document["interval"],
        document["block"],
        Account(**document["account"]),
    )

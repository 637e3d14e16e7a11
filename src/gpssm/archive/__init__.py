"""The model file: a zip of one JSON document and plain NumPy arrays. It holds no code."""

import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from typing import Any

import jax
import numpy as np

from gpssm import kernels
from gpssm.archive import probes
from gpssm.archive.format_1 import Arrays, migrated
from gpssm.archive.stacks import from_entry, to_entry
from gpssm.atomic import write_atomically
from gpssm.data import Columns
from gpssm.errors import DataError
from gpssm.kernels.base import KernelFunction
from gpssm.model.member import Member, Stop
from gpssm.model.model import Model
from gpssm.model.parameters import Belief
from gpssm.model.physics import Known
from gpssm.model.scale import Scale
from gpssm.model.structure import Structure
from gpssm.model.units import Units
from gpssm.model.user_functions import frozen_kernel
from gpssm.preparation.options import Options
from gpssm.preparation.task import Task
from gpssm.record import Account, Record

FORMAT = 2
DOCUMENT = "gpssm.json"
CHECKPOINT_MARK = "gpssm-checkpoint"  # an empty first entry, by which a damaged one is still known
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


def _named_arrays(model: Model) -> Arrays:
    """In the order of the model's leaves."""
    leaves = jax.tree.leaves_with_path(model)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _beliefs_to_json(beliefs: dict[str, Belief]) -> dict[str, Any]:
    return {name: asdict(belief) for name, belief in beliefs.items()}


def write_archive(record: Record, path: str | os.PathLike[str]) -> None:
    """Write beside the target and then swap, so that a failure leaves an earlier file intact."""
    members, kernel = [*record.members, record.baseline], _kernel_to_json(record.options.kernel)
    members += [record.equation] if record.equation else []
    arrays = {
        f"{index}/{name}": array
        for index, member in enumerate(members)
        for name, array in _named_arrays(member.model).items()
    }
    if physics := members[0].model.structure.physics:
        arrays["known_points"] = points = probes.known_points(record)
        arrays["known_values"] = probes.known_values(physics.function, record.options, points)
    if (readout := members[0].model.structure.readout) and record.options.sensor is not None:
        arrays["sensor_points"] = points = probes.known_points(record)
        arrays["sensor_values"] = probes.known_values(readout.function, record.options, points)
    document = {
        "format": FORMAT,
        "columns": asdict(record.columns),
        "units": _plain(record.units),
        "options": _plain(record.options, "kernel", "known", "sensor", "parameters"),
        "equation": record.equation is not None,
        "priors": _beliefs_to_json(record.options.parameters),
        "parameters": _beliefs_to_json(record.parameters),
        "kernel": kernel,
        "kernel_probe": probes.kernel_values(record.baseline.model.structure)
        if kernel is None
        else None,
        "interval": record.interval,
        "block": record.block,
        "account": asdict(record.account),
        "members": [
            {
                **_plain(member, "model", "extras", "stack"),
                "stack": to_entry(member.stack, f"{index}/stack", arrays),
                "structure": {
                    **_plain(member.model.structure, "kernel"),
                    "physics": bool(member.model.structure.physics),
                    "readout": bool(member.model.structure.readout),
                },
            }
            for index, member in enumerate(members)
        ],
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        if record.account.unfinished:
            archive.writestr(CHECKPOINT_MARK, "")
        archive.writestr(DOCUMENT, json.dumps(document, indent=1, default=lambda a: a.tolist()))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as entry:
                np.save(entry, array)
    write_atomically(path, content.getvalue())


def read_archive(
    path: str | os.PathLike[str],
    kernel: KernelFunction | None,
    known: Known | None,
    sensor: Known | None = None,
) -> Record:
    with _opened(path) as archive:
        return _record(archive, kernel, known, sensor)


def read_account(path: str | os.PathLike[str]) -> Account:
    """The part of a file that needs none of the user's functions."""
    with _opened(path) as archive:
        return Account(**json.loads(archive.read(DOCUMENT))["account"])


def is_checkpoint(path: str | os.PathLike[str]) -> bool:
    """Even a damaged one. A zip names each entry near its start, and again in its last part."""
    mark = CHECKPOINT_MARK.encode()
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(30 + len(mark))
        file.seek(max(0, os.fstat(file.fileno()).st_size - 2**16))
        listed = re.search(rb"PK\x01\x02.{42}" + mark, file.read(), re.DOTALL)
        return not head or (head[:2] == b"PK" and head[30:] == mark) or listed is not None
    return False


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(os.path.expanduser(path)) as archive:
            yield archive
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be opened: {error.strerror or error}.") from error
    except Exception as error:  # damage can surface as almost any error of zip, JSON or NumPy
        raise DataError(
            f"{path}: not a gpssm model, or a damaged one. Give a file written by Fit.save "
            "or by gpssm fit -o."
        ) from error


def _record(
    archive: zipfile.ZipFile, kernel: Any, known: Known | None, sensor: Known | None
) -> Record:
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
    columns = Columns(**document["columns"])
    arrays = {
        name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    if document["format"] == 1:
        states = document["members"][0]["structure"]["states"]
        variables = _units({"delay": [], **document["units"]}).variables(states)
        document, arrays = migrated(document, arrays, variables)
    has_physics = "known_points" in arrays
    if has_physics and known is None:
        raise DataError(
            "fitted with known physics, and a model file holds no code. "
            "Give the same function again, in Python: gpssm.load(path, known=...)."
        )
    units = _units(document["units"])
    options = _options(document, kernel, known if has_physics else None)
    if "sensor_points" in arrays:
        if sensor is None:
            raise DataError(
                "fitted with a sensor of your own, and a model file holds no code. "
                "Give the same function again, in Python: gpssm.load(path, sensor=...)."
            )
        options = replace(options, sensor=sensor)
    task = Task(options, units, columns)
    for name in ("known", "sensor"):
        if f"{name}_points" in arrays:
            probes.check_function(name, task, arrays[f"{name}_points"], arrays[f"{name}_values"])

    def member(index: int, entry: dict[str, Any]) -> Member:
        shape = entry.pop("structure")
        shape["physics"] = task.physics if shape["physics"] else None
        shape["readout"] = task.readout if shape.get("readout") else None
        shape["noise"] = tuple(shape.get("noise", ()))
        entry["anchored"] = tuple(entry.get("anchored", ()))
        shape["projected"] = tuple(map(tuple, shape["projected"]))
        blank = Model.blank(
            Structure(**shape, kernel=frozen_kernel(kernel, shape["states"] + shape["inputs"]))
        )
        leaves = [arrays[f"{index}/{name}"][()] for name in _named_arrays(blank)]
        model = jax.tree.unflatten(jax.tree.structure(blank), leaves)
        stack = from_entry(entry.pop("stack", []), arrays)
        return Member(model, stopped=Stop(entry.pop("stopped")), stack=stack, **entry)

    members = [member(*numbered) for numbered in enumerate(document["members"])]
    equation = members.pop() if document.get("equation") else None
    baseline = members.pop()
    if document["kernel"] is None and not np.allclose(
        probes.kernel_values(baseline.model.structure), document["kernel_probe"]
    ):
        raise DataError("that is not the kernel it was fitted with. Give the same function.")
    facts = document["interval"], document["block"], Account(**document["account"])
    return Record(
        members,
        baseline,
        units,
        columns,
        options,
        *facts,
        _beliefs(document["parameters"]),
        equation=equation,
    )


def _beliefs(entries: dict[str, Any]) -> dict[str, Belief]:
    return {name: Belief(**entry) for name, entry in entries.items()}


def _units(entry: dict[str, Any]) -> Units:
    def scale(name: str) -> Any:
        kinds = float, float, bool, float
        return entry[name] and Scale(*map(np.array, entry[name], kinds, strict=False))

    matrix = entry["observation_matrix"] and np.array(entry["observation_matrix"])
    time = (
        entry["tick"],
        tuple(entry["delay"]),
        tuple(entry.get("direct", ())),
        entry.get("feedback", False),
        tuple(entry.get("noise", ())),
        tuple(map(tuple, entry.get("impulses", ()))),
        entry.get("indirect", False),
        entry.get("irregular", False),
        entry.get("first_step"),
    )
    return Units(scale("outputs"), scale("inputs"), matrix, scale("leading_states"), *time)


def _options(document: dict[str, Any], kernel: Any, known: Known | None) -> Options:
    def restored(value: Any) -> Any:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return tuple(value)
        return np.array(value) if isinstance(value, list | float) else value

    given = {name: restored(value) for name, value in document["options"].items()}
    return Options(**given, kernel=kernel, known=known, parameters=_beliefs(document["priors"]))

"""The objective of many blocks in one program, shared among devices that may be on other hosts."""

import hashlib
import pickle
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from gpssm.backend.compiling import Program, each, fused, on_cpu
from gpssm.backend.processes import gathered
from gpssm.errors import DataError, FitError
from gpssm.gaussian.algebra import Array
from gpssm.inference.packing import stack_of
from gpssm.inference.system import Step
from gpssm.model.layout import Layout
from gpssm.model.model import Model
from gpssm.model.structure import Structure
from gpssm.variational.methods import METHODS, Extras

AXIS = "blocks"


def mesh_of(devices: Any) -> Mesh | None:
    """None where threads do better. An accelerator wants its blocks batched even when alone."""
    if devices is None:
        return None if on_cpu() else Mesh(jax.local_devices()[:1], AXIS)
    if not isinstance(devices, Sequence) or not devices or not set(devices) <= set(jax.devices()):
        raise DataError(f"devices must list some of jax.devices(), not {devices!r}.")
    return Mesh(list(devices), AXIS)


def shared_with_others(mesh: Mesh | None, given: Any) -> bool:
    """Whether the devices are those of several processes, which must all be `given` the same."""
    if mesh is None or (count := len({one.process_index for one in mesh.devices.flat})) == 1:
        return False
    if count < jax.process_count():
        raise DataError("devices must be of one process or of all. Give jax.devices().")
    if len(set(gathered(hashlib.sha256(pickle.dumps(given)).digest()))) > 1:
        raise FitError("The processes of this fit differ. Give each the same data and options.")
    return True


@Program
def _summed(static: tuple[Structure, str, Mesh], *arguments: Any) -> Any:
    structure, method, mesh = static

    def total(values: Array, model: Model, offsets: Array, signs: Array, blocks: Step) -> Array:
        systems = Layout(structure).systems(values + offsets, model)
        terms = each(lambda steps: METHODS[method].data_term(systems, steps, Extras())[0], blocks)
        return (signs * terms).sum()

    def own_share(values: Array, *others: Any) -> Any:
        share = fused(jax.value_and_grad(total))(values, *others)
        mark = jnp.nan_to_num(values).sum()
        return *jax.lax.psum(share, AXIS), jax.lax.pmax(mark, AXIS) - jax.lax.pmin(mark, AXIS)

    same, split = PartitionSpec(), PartitionSpec(AXIS)
    return jax.shard_map(
        own_share,
        mesh=mesh,
        in_specs=(same, same, same, split, split),
        out_specs=same,
        check_vma=False,
    )(*arguments)


def sharded_value_and_gradient(
    static: tuple[Structure, str, Mesh],
    model: Model,
    values: np.ndarray,
    offsets: np.ndarray,
    signs: Sequence[float],
    blocks: Sequence[Step],
) -> tuple[float, np.ndarray]:
    spare = -len(blocks) % static[2].size
    stacked = stack_of([*blocks, *[blocks[0]] * spare])
    weights = np.pad(signs, (0, spare))
    value, gradient, apart = _summed(static, values, model, offsets, weights, stacked)
    if apart:
        raise FitError(
            "The processes of this fit hold different models. Give each the same data, options "
            "and checkpoint, and run them on machines of one kind."
        )
    return float(value), gradient

"""Checking a user's function before it is compiled, while its errors can still be explained."""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from gpssm.backend.program_cache import calls_python, is_own_code
from gpssm.errors import DataError

_ADVICE = (
    "Write it with jax.numpy instead of numpy or math: jnp.array([...]) to build a result, "
    "jnp.where instead of if, and x.at[i].set(value) instead of x[i] = value."
)


def traced_shape(name: str, function: Callable[..., Any], **sizes: int) -> tuple[int, ...]:
    """The shape that `function` returns for vectors of these sizes, passed in this order.

    Raises `DataError` if JAX cannot trace it, or if it reads past the end of an argument.
    """
    call = f"{name}({', '.join(sizes)})"
    given = " and ".join(f"{argument} of shape ({size},)" for argument, size in sizes.items())
    vectors = [np.ones(size) for size in sizes.values()]
    with jax.enable_x64(True):
        try:
            _raise_if_out_of_bounds(function, vectors)
            result = jax.eval_shape(lambda *values: jnp.asarray(function(*values)), *vectors)
        except jax.errors.JAXTypeError as error:
            raise DataError(f"JAX cannot trace {call}. {_ADVICE}") from error
        except KeyError as error:
            raise DataError(
                f"{call} reads {error}, which is not among the parameters. Add it to them."
            ) from error
        except IndexError as error:
            raise DataError(f"{call} reads an entry that is not there: it gets {given}.") from error
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
            raise DataError(f"{call} failed on {given} with {cause}. {_ADVICE}") from error
    if jnp.iscomplexobj(result):
        raise DataError(f"{call} returns complex numbers. Return real and imaginary parts apart.")
    return result.shape


def on_vectors(known: Callable[..., Any], parameters: Sequence[str]) -> Callable[..., Any]:
    """`known(x, u, p)`, with a vector for the dict `p`."""
    return lambda x, u, p: known(x, u, {name: p[at] for at, name in enumerate(parameters)})


class Frozen:
    """A user's function as it computed when this was made, for arguments like the examples.

    Programs are traced when first used, by when a variable that it refers to may have changed.
    Two are equal if they compute the same, so a function made anew reuses compiled programs.
    """

    def __init__(self, function: Callable[..., Any], *examples: Any) -> None:
        self.function, self._examples = function, examples
        with jax.enable_x64(True):
            traced = jax.make_jaxpr(lambda *given: jnp.asarray(function(*given), float))(*examples)
            consts = [np.array(one) for one in traced.consts]
            self._run = jaxpr_as_fun(traced.replace(consts=consts))
            text = jax.jit(lambda *given: self(*given)).lower(*examples).as_text()
        self._digest = hashlib.sha256(b"".join([text.encode(), *map(np.ndarray.tobytes, consts)]))
        self.fingerprint = self._digest.hexdigest() + secrets.token_hex(8) * calls_python(text)

    def __call__(self, *values: Any) -> Any:
        return self._run(*jax.tree.leaves(values))[0]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __deepcopy__(self, memo: Any) -> Frozen:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A trace cannot be pickled, so the function is, and is traced again."""
        return type(self), (self.function, *self._examples), self._digest.hexdigest()

    def __setstate__(self, digest: str) -> None:
        if digest != self._digest.hexdigest():
            raise DataError(
                f"{self.function!r} no longer computes what it did when the model was fitted, or "
                "JAX's version differs. Restore it, or keep models with Fit.save and gpssm.load."
            )


class _FrozenKernel(Frozen):
    """It keeps the kernel's optional methods, which the fingerprint does not cover."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("expectations", "frequencies"):
            raise AttributeError(name)
        return getattr(self.function, name)

    def __eq__(self, other: Any) -> bool:
        return super().__eq__(other) and self.function == other.function

    __hash__ = Frozen.__hash__


def frozen(function: Callable[..., Any], *examples: Any) -> tuple[Callable[..., Any], str]:
    """`function` as it computes now, for arguments like these, and a fingerprint of that."""
    fixed = Frozen(function, *examples)
    return fixed, fixed.fingerprint


def frozen_kernel(kernel: Callable[..., Any], size: int) -> Callable[..., Any]:
    """The kernel as it computes now, for points of this size. The package's own cannot change."""
    if is_own_code(kernel):
        return kernel
    if traced_shape("kernel", kernel, a=size, b=size):
        raise DataError("kernel(a, b) must return one number for two points.")
    return _FrozenKernel(kernel, np.ones(size), np.ones(size))


def _raise_if_out_of_bounds(function: Callable[..., Any], vectors: list[np.ndarray]) -> None:
    """JAX reads x[5] of a shorter vector as its last entry, silently. NumPy objects."""
    try:
        with np.errstate(all="ignore"):
            function(*(vector.copy() for vector in vectors))
    except IndexError:
        raise
    except Exception:
        return  # it may need JAX's own arrays; tracing reports any real fault

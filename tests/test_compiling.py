import gc
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpssm.backend import program_cache
from gpssm.backend.compiling import Program, each, fused, in_parallel, scan


def _settings():
    return dict(jax.config.values), jnp.ones(1).dtype, gc.isenabled()


def test_program_computes_in_float64_and_changes_no_setting():
    before = _settings()
    program = Program(lambda _, x: fused(jax.grad(lambda x: ((x + 1e-12) ** 2).sum()))(x))
    result = program(None, np.ones(2))
    assert isinstance(result, np.ndarray)
    assert_allclose(result - 2, 2e-12, rtol=1e-3)
    assert _settings() == before


def test_a_program_that_fails_changes_no_setting():
    before = _settings()
    with pytest.raises(TypeError):
        Program(lambda _, x: fused(jnp.matmul)(x, x))(None, np.ones((2, 3)))
    assert _settings() == before


def test_only_a_new_shape_or_static_argument_compiles_again():
    program = Program(lambda power, x: x**power)
    assert_allclose(in_parallel(lambda x: program(2, np.array([x])), [2.0, 3.0]), [[4], [9]])
    assert program.compilations == 1
    assert_allclose(program(3, np.array([2.0])), 8)
    assert_allclose(program(3, np.full(2, 2.0)), 8)
    assert program.compilations == 3


@pytest.mark.parametrize(
    "function",
    [
        lambda library, matrix: library.sort(matrix, axis=1),
        lambda library, matrix: library.linalg.cholesky(matrix),
        lambda library, matrix: library.linalg.solve(matrix, matrix[::-1]),
    ],
    ids=["sort", "cholesky", "solve"],
)
def test_what_cannot_be_one_kernel_still_runs(function):
    factors = np.random.default_rng(0).standard_normal((4, 3, 5))
    matrices = factors @ factors.transpose(0, 2, 1)
    loop = fused(lambda stack: each(lambda matrix: function(jnp, matrix), stack))
    found = Program(lambda _, stack: loop(stack))(None, matrices)
    assert_allclose(found, [function(np, matrix) for matrix in matrices], atol=1e-10)


def test_scan_runs_backwards_and_differentiates():
    def polynomial(x, coefficients):
        return scan(lambda total, own: (total * x + own, None), 0.0, coefficients, reverse=True)[0]

    program = Program(lambda _, *given: fused(jax.value_and_grad(polynomial))(*given))
    assert_allclose(program(None, np.array(2.0), np.array([1.0, 3.0, 5.0])), [27, 23])


def test_a_brief_call_gives_the_same_from_a_program_of_its_own():
    def total(rate, steps):
        return scan(lambda x, step: (rate * jnp.tanh(x) + step, None), 0.0, steps)[0]

    program = Program(lambda _, *given: fused(jax.value_and_grad(total))(*given))
    given = np.array(0.5), np.linspace(0, 1, 5)
    assert_allclose(program(None, *given, brief=True), program(None, *given), rtol=1e-13)
    assert program.compilations == 2


def test_nested_parallel_maps_keep_their_order():
    found = in_parallel(lambda row: in_parallel(lambda k: 3 * row + k, range(3)), range(40))
    assert np.ravel(found).tolist() == list(range(120))


def test_an_error_in_one_job_stops_the_others_at_their_next_program():
    identity, failed, calls = Program(lambda _, x: x), threading.Event(), []

    def job(index):
        if index == 0:
            failed.set()
            raise ValueError("first")
        failed.wait(5)
        for _ in range(100_000):
            calls.append(identity(None, np.zeros(1)))

    with pytest.raises(ValueError, match="first"):
        in_parallel(job, [0, 1])
    in_parallel(abs, range(64))
    assert len(calls) < 50_000


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU's programs are fused")
def test_an_ordinary_program_is_one_kernel(monkeypatch):
    def total(rate, steps, empty):
        return scan(lambda x, step: (rate * jnp.tanh(x) + step + empty.sum(), None), 0.0, steps)[0]

    monkeypatch.setattr(program_cache, "_folder", None)
    program = Program(lambda _, *given: fused(jax.grad(total))(*given))
    assert_allclose(program(None, np.array(0.5), np.array([1.0, 0.0]), np.ones(0)), np.tanh(1))
    ((executable, is_kernel),) = program._executables.values()
    entry = executable.as_text().partition("ENTRY")[2]
    assert is_kernel
    (call,) = (line for line in entry.splitlines() if " call(" in line)
    assert 'xla_cpu_small_call="true"' in call
    assert " while(" not in entry


UNUSED_CARRY = """
def f(x, u):
    def halve(carry):
        return carry[0] + 1, carry[1] / 2, carry[2] + u.sum()
    return jax.lax.while_loop(lambda carry: carry[0] < 2, halve, (0, x, 0.0))[1]
model = gpssm.StateSpace(f, process_noise=1, observation_noise=1, initial_state=([8], 1))
print(model.filter(gpssm.Data.from_arrays(np.full(3, np.nan), np.ones(3))).mean[-1, 0])
"""
EMPTY_OPERANDS = """
t = 0.3 * np.arange(15)
y = 5 * np.exp(-0.5 * t) + 0.02 * np.random.default_rng(0).standard_normal(15)
fit = gpssm.fit(
    gpssm.Data.from_arrays(y, t=t), known=lambda x, u, p: -p["k"] * x, parameters={"k": 1.0},
    continuous=True, inducing=0, states=1, starts=1,
)
print(fit.parameters["k"].mean)
"""


@pytest.mark.parametrize("script", [UNUSED_CARRY, EMPTY_OPERANDS], ids=["carry", "empty"])
def test_an_operand_that_xla_finds_unused_does_not_abort_python(script):
    command = [sys.executable, "-c", "import gpssm, jax, numpy as np" + script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(0.5, abs=0.02)

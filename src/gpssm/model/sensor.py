"""A reading, given the state and the input that is just arriving."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.gaussian.algebra import Array, cholesky, diagonal_matrix, matmul, matvec, outer
from gpssm.gaussian.distributions import Gaussian, LinearGaussian, expected_log_density, reverse
from gpssm.gaussian.regression import sigma_points
from gpssm.inference.sites import matched
from gpssm.inference.system import Matched, Step, masked
from gpssm.model import noise as densities
from gpssm.model.link import Link, diagonal, marginals
from gpssm.model.noise import COUNTS, among
from gpssm.model.projected import ProjectedGP, add_moments, regress_sum
from gpssm.model.readout import Readout

PASSES = 3  # of posterior linearisation, for a user's function


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sensor:
    """y = link(C x + D u + d + GPs) + N(0, R).

    A user's `function` replaces all that is inside the link, and `kinds` the Gaussian noise.
    R is then the squared scale of Student's t, or a negative binomial's dispersion.
    """

    matrix: Array
    offset: Array
    noise: Array
    feedthrough: Array | None = None
    link: Link | None = None
    projected: tuple[ProjectedGP, ...] = ()
    function: Readout | None = None
    kinds: tuple[str, ...] = field(default=(), metadata={"static": True})  # none: all Gaussian

    @property
    def is_linear(self) -> bool:
        return self.link is None and not (self.projected or self.has_function or self.kinds)

    @property
    def has_function(self) -> bool:
        """Whether it holds the user's own h, so that `matrix` is only a tangent."""
        return self.function is not None

    @property
    def gaussian_part(self) -> Sensor:
        """Without any other noise. A count's reading is then the logarithm of its mean."""
        if not self.kinds:
            return self
        link = self.link and self.link._replace(size=self.link.size * ~among(self.kinds, *COUNTS))
        noise = self.noise * ~among(self.kinds, "student", *COUNTS)
        return replace(self, noise=noise, link=link, kinds=())

    def is_gaussian(self, step: Step) -> bool:
        return not self.kinds and step.censored is None

    def signal(self, state: Array, input: Array) -> tuple[Array, Array]:
        """The noise-free outputs before any link, and the GPs' variance about them."""
        line = self.function(state, input) if self.function else self._line(input).at(state)
        return add_moments((line, jnp.zeros_like(line)), self.projected, state, input)

    def moments(self, state: Array, input: Array) -> Gaussian:
        mean, variance = self.signal(state, input)
        if self.link is not None:
            mean, slope = self.link(mean)
            variance = slope**2 * variance
        return Gaussian(mean, self.noise + diagonal_matrix(variance))

    def log_density(self, reading: Array, state: Array, input: Array) -> Array:
        if self.kinds:
            return self._log_densities(reading, None, self.signal(state, input)[0]).sum()
        mean, cov = self.moments(state, input)
        return expected_log_density(outer(reading - mean, reading - mean), cov)

    def sample(self, state: Array, input: Array, normal: Array) -> Array:
        mean, cov = self.moments(state, input)
        return mean + matvec(cholesky(cov), normal)

    def about(self, state: Gaussian, input: Array) -> LinearGaussian:
        """The best line under `state`, with what it misses added to the noise."""
        line = self._before_link(state, input)
        return line if self.link is None else self.link.after(line, state)

    def given(self, state: Gaussian, step: Step) -> Matched:
        """For the prior `state` and this step's reading."""
        line = self._under_posterior(state, step)
        if self.is_gaussian(step):
            return Matched(self.link.given(line, state, step.reading) if self.link else line)
        (mean, variance), missed = marginals(line, state), line.cov - self.noise
        variance, heavy = variance + diagonal(missed), among(self._kinds, "student")
        site = matched(
            lambda signal: self._log_densities(step.reading, step.censored, signal),
            mean,
            variance,
            step.reading,
            self._spread(step.reading),
            np.where(heavy, 0.02, 1e-6),
        )
        offset = line.offset + step.reading - site.reading
        line = LinearGaussian(line.slope, offset, missed + diagonal_matrix(site.variance))
        gain = matmul(state.cov, line.slope.T) / variance
        widening = matmul(gain * site.lacking * heavy * step.observed, gain.T)
        correction = (site.correction * step.observed).sum()
        return Matched(line, correction, widening if heavy.any() else None)

    def expected(self, state: Gaussian, step: Step) -> Array:
        """E log p(y | x), for any kind of noise."""
        line, (unit, weights) = self._before_link(state, step.arriving), sigma_points(1)
        mean, variance = marginals(line, state)
        signals = mean + unit * jnp.sqrt(variance + diagonal(line.cov - self.noise))
        logs = self._log_densities(step.reading, step.censored, signals)
        return (weights[:, None] * logs * step.observed).sum()

    @property
    def _kinds(self) -> tuple[str, ...]:
        return self.kinds or ("gaussian",) * len(self.offset)

    def _counted(self, reading: Array) -> tuple[Array, Array]:
        """The number behind each reading, and the dispersion. A count's floor is 1."""
        assert self.link is not None
        size = self.link.size * among(self.kinds, *COUNTS)
        number = jnp.maximum(jnp.sinh(size * reading - self.link.log_floor + np.log(2)), 0.0)
        return number, diagonal(self.noise) * size**2 + 1e-7

    def _spread(self, reading: Array) -> Array:
        """About the variance that each reading alone leaves in its signal."""
        counts = among(self._kinds, *COUNTS)
        if self.link is None or not counts.any():
            return diagonal(self.noise)
        counting = 1 / ((self._counted(reading)[0] + 0.5) * (self.link.size + ~counts) ** 2)
        return diagonal(self.noise) * ~among(self.kinds, "poisson") + counts * counting

    def _log_densities(self, reading: Array, side: Array | None, signal: Array) -> Array:
        error = reading - (signal if self.link is None else self.link(signal)[0])

        def of(kind: str) -> Array:
            if self.link is None or kind not in COUNTS:
                density = densities.student if kind == "student" else densities.normal
                return density(error, diagonal(self.noise), side)
            number, dispersion = self._counted(reading)
            log_mean = self.link.size * signal - self.link.log_floor
            return densities.count(
                number, log_mean, None if kind == "poisson" else dispersion, side
            )

        return sum(jnp.where(among(self._kinds, k), of(k), 0.0) for k in sorted({*self._kinds}))

    def _under_posterior(self, state: Gaussian, step: Step) -> LinearGaussian:
        """The line before the link. A user's function is linearised where the reading points."""
        if self.function is None:
            return self._before_link(state, step.arriving)
        seen = step.observed if step.censored is None else step.observed * (step.censored == 0)
        extra = diagonal_matrix(self._spread(step.reading)) - self.noise

        def relinearise(belief: Gaussian, _: None) -> tuple[Gaussian, LinearGaussian]:
            line = self._before_link(belief, step.arriving)
            rough = line._replace(cov=line.cov + extra)
            if self.link is not None:
                rough = self.link.given(rough, state, step.reading)
            return reverse(state, masked(rough, seen)).given(step.reading * seen)[0], line

        lines = jax.lax.scan(relinearise, state, length=PASSES)[1]
        return jax.tree.map(lambda stack: stack[-1], lines)

    def _before_link(self, state: Gaussian, input: Array) -> LinearGaussian:
        if self.function is not None:
            line = self.function.about(state, input)
            return line._replace(cov=line.cov + self.noise)
        line = self._line(input)
        if self.projected:
            fitted = regress_sum(self.projected, len(self.offset), state, input)
            line = LinearGaussian(
                line.slope + fitted.slope,
                line.offset + fitted.mean - matvec(fitted.slope, state.mean),
                line.cov + fitted.residual + fitted.uncertainty,
            )
        return line

    def _line(self, input: Array) -> LinearGaussian:
        direct = 0.0 if self.feedthrough is None else matvec(self.feedthrough, input)
        return LinearGaussian(self.matrix, self.offset + direct, self.noise)

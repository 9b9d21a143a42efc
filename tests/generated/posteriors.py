"""A block's posterior given the rest, from nothing but evaluations of the model's SciPy density.

Each function returns the log marginal and a check on draws. Each first asserts that the density has
the form that the route claims.
"""

import itertools

import numpy as np
from scipy import linalg, special, stats

from tests.generated.families import CATEGORIES, STATES

ERRORS = 6.5
"""In standard errors. A long run makes millions of comparisons."""


def assert_close(found, expected, what, size=0.0):
    """`size` is that of the numbers summed. NumPyro and SciPy themselves differ by over 1e-6."""
    gap = np.abs(found - expected)
    assert np.all(gap <= 1e-5 + 1e-9 * (np.abs(expected) + size)), f"{what}: off by {gap.max():.3g}"


def assert_white(white):
    count, size = white.shape
    assert np.abs(white.mean(0)).max() < ERRORS / np.sqrt(count), "the draws have the wrong mean"
    excess = white.T @ white / count - np.eye(size)
    wrong = "the draws have the wrong covariance"
    assert np.abs(excess).max() < ERRORS * np.sqrt(2 / count), wrong
    assert abs(np.trace(excess)) < ERRORS * np.sqrt(2 * size / count), wrong


class _Flat:
    """Latents as one vector in which they may be Gaussian."""

    def __init__(self, sites):
        self.sites, self.bases = sites, []
        for site in sites:
            n, is_tied = site.formula.size, site.family.support == "zero_sum"
            self.bases.append(linalg.null_space(np.ones((1, n))) if is_tied else np.eye(n))
        self.ends = np.cumsum([basis.shape[1] for basis in self.bases])

    def values(self, flat):
        values, log_jacobian = {}, 0.0
        for site, basis, x in zip(self.sites, self.bases, np.split(flat, self.ends, axis=1)):
            x = x @ basis.T
            if site.family.support == "positive":
                x, log_jacobian = np.exp(x), log_jacobian + x.sum(1)
            values[site.name] = x.reshape(-1, *site.shape)
        return values, log_jacobian

    def flat(self, values):
        columns = []
        for site, basis in zip(self.sites, self.bases):
            x = values[site.name].reshape(-1, len(basis))
            columns.append((np.log(x) if site.family.support == "positive" else x) @ basis)
        return np.hstack(columns)


def _dense(density, sites, rng):
    """The log marginal, the mean and a root of the covariance, by second differences."""
    layout = _Flat(sites)
    size = layout.ends[-1]
    eye, (i, j) = np.eye(size), np.triu_indices(size, 1)
    mean, root = np.zeros(size), eye

    def at(white):
        values, log_jacobian = layout.values(mean + white @ root.T)
        return density(values) + log_jacobian

    for _ in range(2):  # the second pass, in white coordinates, mends the rounding of the first
        heights = at(np.vstack([np.zeros(size), eye, -eye, eye[i] + eye[j]]))
        height, (up, down, both) = heights[0], np.split(heights[1:] - heights[0], [size, 2 * size])
        slope, precision = (up - down) / 2, np.diag(-up - down)
        precision[i, j] = precision[j, i] = up[i] + up[j] - both
        assert np.linalg.eigvalsh(precision).min() > 0, "the block is not Gaussian"
        step = np.linalg.solve(precision, slope)
        mean, peak = mean + root @ step, height + slope @ step / 2
        root = root @ np.linalg.inv(np.linalg.cholesky(precision)).T
    white = rng.normal(size=(4, size)) * [[0.1], [1], [1], [4]]
    assert_close(at(white), peak - (white**2).sum(1) / 2, "the block is not Gaussian")
    log_marginal = peak + np.linalg.slogdet(root)[1] + size * np.log(2 * np.pi) / 2
    return log_marginal, lambda draws: np.linalg.solve(root, (layout.flat(draws) - mean).T).T


def gaussian(density, sites, rng):
    log_marginal, whitened = _dense(density, sites, rng)
    return log_marginal, lambda draws: assert_white(whitened(draws))


def _fitted(statistics, heights):
    design = np.column_stack([np.ones(len(heights)), statistics])
    weights = np.linalg.lstsq(design, heights)[0]
    assert_close(design @ weights, heights, "the latent is not conjugate", np.abs(heights).max())
    return weights[0], weights[1:]


def _statistics(site, x):
    x = x.reshape(len(x), -1)
    if site.family.support == "simplex":
        return np.log(x)
    if site.family.support == "unit":
        return np.stack([np.log(x), np.log1p(-x)], -1).reshape(len(x), -1)
    x = 1 / x if site.label == "InverseGamma" else x
    return np.stack([np.log(x), -x], -1).reshape(len(x), -1)


def _integrated(site, weights):
    """The log integral of exp(weights @ statistics), and a map from its draws to uniforms."""
    if site.family.support == "positive":
        sign = -1 if site.label == "InverseGamma" else 1
        shape, rate = weights[::2] + sign, weights[1::2]
        log_z = special.gammaln(shape) - shape * np.log(rate)
        return log_z.sum(), lambda x: special.gammainc(shape, rate * x.reshape(len(x), -1) ** sign)
    is_unit = site.family.support == "unit"
    a = weights.reshape(-1, 2 if is_unit else CATEGORIES) + 1

    def tails(x):
        return x[..., ::-1].cumsum(-1)[..., ::-1]

    def broken_sticks(x):
        x = (np.stack([x, 1 - x], -1) if is_unit else x).reshape(len(x), *a.shape)
        shares = (x / tails(x))[..., :-1]
        return special.betainc(a[:, :-1], tails(a)[:, 1:], shares).reshape(len(x), -1)

    return special.gammaln(a).sum() - special.gammaln(a.sum(1)).sum(), broken_sticks


def _wide(site, rng, count):
    shape = (count, *site.shape)
    if site.family.support == "simplex":
        return rng.dirichlet(np.ones(CATEGORIES), shape[:-1])
    return rng.uniform(size=shape) if site.family.support == "unit" else rng.lognormal(size=shape)


def conjugate(density, sites, rng):
    """The log density is regressed on the sufficient statistics, and must fit without error."""
    count = 20 + 4 * sum(site.formula.size for site in sites)
    values = {site.name: _wide(site, rng, count) for site in sites}
    columns = [_statistics(site, values[site.name]) for site in sites]
    height, weights = _fitted(np.hstack(columns), density(values))
    pieces = np.split(weights, np.cumsum([each.shape[1] for each in columns]))
    logs, maps = zip(*map(_integrated, sites, pieces))

    def check(draws):
        uniform = np.hstack([each(draws[site.name]) for each, site in zip(maps, sites)])
        assert_white(special.ndtri(np.clip(uniform, 1e-12, 1 - 1e-12)))

    return height + sum(logs), check


def common_scale(density, sites, rng):
    """The dense marginal at several values of the scale must be a gamma's kernel."""
    scale = next(
        site for site in sites if site.label in ("Gamma", "InverseGamma", "Exponential", "Chi2")
    )
    block = [site for site in sites if site is not scale]

    def given(value):
        return _dense(lambda x: density(x | {scale.name: np.array([value])}), block, rng)

    grid = np.array([0.2, 0.6, 1.3, 5.0])
    height, weights = _fitted(_statistics(scale, grid), np.array([given(x)[0] for x in grid]))
    log_z, to_uniform = _integrated(scale, weights)

    def check(draws):
        assert_white(special.ndtri(to_uniform(draws[scale.name])))
        for k in range(2):
            white = given(draws[scale.name][k])[1](
                {name: x[k : k + 1] for name, x in draws.items()}
            )
            assert np.abs(white).max() < ERRORS, "a draw is far from its conditional"

    return height + log_z, check


def discrete(density, sites, rng):
    """Every joint state is listed."""
    ranges = [STATES[site.family.support] for site in sites for _ in range(site.formula.size)]
    states = np.array(list(itertools.product(*ranges)))
    columns = np.split(states, np.cumsum([site.formula.size for site in sites]), axis=1)
    heights = density({s.name: x.reshape(-1, *s.shape) for s, x in zip(sites, columns)})
    log_marginal = special.logsumexp(heights)
    chances = np.exp(heights - log_marginal)

    def check(draws):
        drawn = np.hstack([draws[s.name].reshape(-1, s.formula.size) for s in sites])

        def pairs(x):
            return (x[:, :, None] == np.arange(4)).reshape(len(x), -1).astype(float)

        counts = pairs(drawn).T @ pairs(drawn)
        law = stats.binom(len(drawn), np.minimum((chances * pairs(states).T) @ pairs(states), 1))
        tail = np.minimum(law.cdf(counts), law.sf(counts - 1)).min()
        assert tail > stats.norm.sf(ERRORS), "pairs of states are drawn with the wrong frequency"

    return log_marginal, check

"""Random models. Hypothesis makes each choice of structure; the numbers come from a seed."""

from dataclasses import replace

import jax
import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from scipy import special

from tests.generated.families import (
    CATEGORIES,
    ELEMENTWISE,
    QUADRATIC,
    STATES,
    joint_families,
    plausible,
)
from tests.generated.formulas import AFFINE, BENT, RESIZINGS, SELECTIONS, decaying, either, fixed
from tests.generated.models import Model, Site

MAX_STATES = 2500
"""The oracle lists them all."""

JOINT = ["ByCovariance", "ByPrecision", "ByFactor", "LowRank", "Circulant", "CAR", "MatrixNormal"]
GAUSSIAN = ["Normal"] * 8 + [
    *JOINT,
    "RandomWalk",
    "StateSpace",
    "Flat",
    "ZeroSum",
    "NormalScan",
    "AffineNormal",
    "LogNormal",
]
GAMMAS = ["Gamma", "InverseGamma", "Exponential", "Chi2"]
CONJUGATE = [*GAMMAS, "Beta", "Beta", "Uniform", "Dirichlet", "Dirichlet"]
DISCRETE = [
    "Bernoulli",
    "Categorical",
    "BernoulliLogits",
    "Binomial",
    "DiscreteUniform",
    "MarkovScan",
]
OTHER = ["HalfNormal", "StudentT", "Laplace", "TruncatedNormal", "Bounded"]
ANY = GAUSSIAN + CONJUGATE + DISCRETE + OTHER + ["Poisson"]
THEMES = {
    "gaussian": [["HalfNormal", *GAMMAS], GAUSSIAN, GAUSSIAN, GAUSSIAN],
    "common_scale": [GAMMAS, *[["Normal"] * 30 + GAUSSIAN] * 2],
    "log_space": [["HalfNormal", "Gamma", "Laplace"], ["LogNormal"], ["LogNormal", "Normal"]],
    "field": [["HalfNormal"], ["Normal", "Normal", "Circulant"]],
    "conjugate": [OTHER + CONJUGATE, CONJUGATE, CONJUGATE],
    "discrete": [CONJUGATE + GAUSSIAN, DISCRETE, DISCRETE + GAUSSIAN],
    "latent": [["HalfNormal"], GAUSSIAN, GAUSSIAN],
    "mixed": [ANY] * 5,
}
"""The families open to each latent in turn. The first and all after the second may be left out."""

AIMS = {theme: theme for theme in THEMES} | {
    "log_space": "gaussian: log space",
    "field": "gaussian: Fourier",
    "mixed": "discrete",
}
"""What some of each theme's plans must use."""

OF_A_REAL = ["Poisson", "StudentT", "BernoulliLogits", "Binomial", "OrderedLogistic", "Gamma"]
CHILDREN = {
    "real": ["Normal"] * 14 + [*JOINT, "LogNormal", "Quadratic", "Quadratic", *OF_A_REAL[:3]],
    "positive": [
        "Poisson",
        "Normal",
        "Exponential",
        "Gamma",
        "InverseGamma",
        "LogNormal",
        "Laplace",
    ],
    "unit": ["Bernoulli", "Binomial", "Geometric", "NegativeBinomial"],
    "simplex": ["Categorical", "Multinomial"],
    "discrete": [
        "Normal",
        "Poisson",
        "Poisson",
        "Binomial",
        "Categorical",
        "ByFactor",
        "Quadratic",
    ],
}


FAVOURED = {
    ("latent", "real"): OF_A_REAL,
    ("field", "real"): ["Normal"],
    ("common_scale", "real"): ["Normal"] * 6 + ["ByFactor", "ByPrecision"],
    ("common_scale", "positive"): ["Normal"],
    ("log_space", "positive"): ["LogNormal", "Normal"],
}


def kind_of(site):
    support = site.family.support
    return "discrete" if support in (*STATES, "count") else support.replace("zero_sum", "real")


class Builder:
    def __init__(self, choose):
        self._choose, self.choices, self.sites, self.states = choose, [], {}, 1
        self.theme = self.pick(list(THEMES))
        self.rng = np.random.default_rng([self.pick(range(99)), self.pick(range(99))])
        self.is_native = self.chance(3)

    def pick(self, options):
        self.choices.append(self._choose(len(options)))
        return options[self.choices[-1]]

    def chance(self, one_in):
        return self.pick(range(one_in)) == one_in - 1

    def earlier(self, *kinds):
        found = [s for s in self.sites.values() if s.data is None and kind_of(s) in kinds]
        return self.pick(found) if found else None

    def resized(self, site, n, ways=SELECTIONS):
        x = site.formula
        if not site.shape:
            return x.then("broadcast", lambda xp, x: x * np.ones(n, int), size=n)
        if x.size == n and not self.chance(3):
            return x
        label = self.pick([each for each in ways if each != "interp" or x.size > 1])
        return x.then(label, ways[label](self.rng, x.size, n), size=n)

    def looked_up(self, site, n, table):
        """One row of a fixed table for each state."""
        last = len(table) - 1
        index = self.resized(site, n)
        if site.family.support == "count":
            index = index.then("capped", lambda xp, z: xp.minimum(z, last))
        return index.then("table", lambda xp, z: xp.asarray(table)[z])

    def term(self, site, n):
        """A real vector that reads the latent."""
        if kind_of(site) == "discrete":
            return self.switched(site, n)
        if self.theme == "field" and kind_of(site) == "real" and site.shape == (n,):
            x = site.formula.then("fft", AFFINE["fft"](self.rng, n))
            return self.modulated(x) if self.chance(3) else x
        if kind_of(site) == "positive" and not self.chance(3):
            x = self.logarithm(site, n)
        else:
            x = self.resized(site, n, RESIZINGS)
        for _ in range(self.pick([0, 1, 1, 2, 3])):
            label = self.pick(list(AFFINE))
            x = x.then(label, AFFINE[label](self.rng, n))
        if self.chance(9):
            x = x.then(label := self.pick(list(BENT)), BENT[label])
        return self.modulated(x) if self.theme != "common_scale" and self.chance(3) else x

    def logarithm(self, site, n):
        """Of a positive product, some of whose factors may be negative."""
        other = self.earlier("real", "positive") if self.chance(2) else None
        by = self.resized(other, n) if other else fixed(self.rng.normal(size=n))
        ways = {
            "log": lambda xp, x: xp.log(x),
            "log_of_square": lambda xp, x, by: xp.log((x * by) ** 2),
            "log_of_signs": lambda xp, x, by: xp.log(by / x * (3 * by)),
            "log_of_power": lambda xp, x, by: xp.log((2 * x) ** by),
            "log_of_some": lambda xp, x, by: xp.log(xp.where(np.arange(n) % 2, by, x) ** -2),
        }
        label = self.pick(["log", *ways])
        return self.resized(site, n).then(label, ways[label], *[by] * (label != "log"))

    def modulated(self, x):
        """Affine still, for each value of another latent."""
        other = self.earlier("positive", "real", "unit")
        by = self.resized(other, x.size) if other else fixed(np.full(x.size, 0.8))
        ways = {
            "product": lambda xp, x, by: x * by,
            "quotient": lambda xp, x, by: x / (1 + by**2),
            "chosen": lambda xp, x, by: xp.where(by > 0.6, x, -2 * x[..., ::-1]),
            "projected": lambda xp, x, by: x + (x * by).mean(-1, keepdims=True),
            "decaying": decaying,
            "paused": lambda xp, x, by: xp.cumsum(x * xp.maximum(by - 0.6, 0), -1),
            "cond": either(
                lambda x, by: jax.lax.cond(by[0] > 0.6, lambda: x, lambda: 1 - x / 2),
                lambda x, by: np.where(by[..., :1] > 0.6, x, 1 - x / 2),
            ),
        }
        return x.then(label := self.pick(list(ways)), ways[label], by)

    def switched(self, site, n):
        way, other = self.pick(["table", "gate", "component", "change"]), self.earlier("real")
        if way == "table" or other is None:
            return self.looked_up(site, n, self.rng.normal(size=4))
        z = self.resized(site, n)
        if way == "gate":
            x = z.then("gate", lambda xp, z, x: z * x, self.term(other, n))
            return x.then("cumsum", AFFINE["cumsum"](self.rng, n)) if self.chance(3) else x
        if way == "change":
            place = np.arange(n) % 3
            return z.then(way, lambda xp, z, x: xp.where(z > place, x, 0.3), self.term(other, n))
        component = either(lambda z, x: x[z % 4], lambda z, x: np.take_along_axis(x, z % 4, -1))
        return z.then(way, component, self.resized(other, 4, RESIZINGS))

    def real(self, n, site):
        if site is None:
            return fixed(self.rng.normal(size=n))
        x = self.term(site, n)
        for _ in range(self.pick([0, 0, 0, 0, 1] if self.theme == "field" else [0, 0, 1, 1, 2])):
            kinds = ("real", "discrete", "positive", "unit") if self.chance(4) else ("real",)
            if other := self.earlier(*kinds):
                x = x.then("sum", lambda xp, x, y: x + y, self.term(other, n))
        return x

    def positive(self, n, site, power=1.0):
        """Mostly the multiple of a power that makes a conjugate pair, and sometimes nearly that."""
        exposure = self.rng.lognormal(0, 0.3, n)
        if site is None:
            return fixed(exposure)
        if kind_of(site) == "discrete":
            return self.looked_up(site, n, self.rng.lognormal(0, 0.5, 4))
        if kind_of(site) != "positive":
            return self.term(site, n).then("exp", lambda xp, x: xp.exp(x / 8))
        power *= -1 if site.label == "InverseGamma" else 1
        ways = {
            "multiple": lambda xp, x: exposure * x**power,
            "bare": lambda xp, x: x if power == 1 else x**power,
            "rooted": lambda xp, x: 1 / xp.sqrt(exposure * x ** (-2 * power)),
            "by_logs": lambda xp, x: xp.exp(power * xp.log(x) + exposure - 1),
        }
        rarely = 20 if self.theme == "common_scale" else 5
        if self.chance(rarely):
            ways = {
                "shifted": lambda xp, x: x**power + 1e-3,
                "other_power": lambda xp, x: x ** (1.001 * power),
                "with_neighbour": lambda xp, x: (x * xp.roll(x, 1, -1)) ** (power / 2),
                "pooled": lambda xp, x: (x + xp.roll(x, 1, -1)) ** power,
                "partly": lambda xp, x: xp.where(exposure > 1, x**power, 0.7),
                "far_cap": lambda xp, x: xp.minimum(x**power, 30.0),
            }
        x = self.resized(site, n).then(label := self.pick(list(ways)), ways[label])
        if self.chance(rarely):
            other = self.earlier("positive", "real", "discrete")
            x = x.then("product", lambda xp, x, y: x * y, self.positive(n, other))
        return x

    def unit(self, n, site):
        if site is None:
            return fixed(self.rng.uniform(0.2, 0.8, n))
        if kind_of(site) == "discrete":
            return self.looked_up(site, n, self.rng.uniform(0.1, 0.9, 4))
        if kind_of(site) != "unit":
            logistic = either(lambda x: jax.nn.sigmoid(x / 8), lambda x: special.expit(x / 8))
            return self.term(site, n).then("logistic", logistic)
        heads = self.rng.random(n) < 0.5
        ways = {
            "itself": lambda xp, p: p,
            "complement": lambda xp, p: 1 - p,
            "either_side": lambda xp, p: xp.where(heads, p, 1 - p),
        }
        if self.chance(4):
            ways = {
                "shrunk": lambda xp, p: 0.999 * p,
                "squared": lambda xp, p: p * p,
                "averaged": lambda xp, p: (p + p[..., ::-1]) / 2,
                "partly": lambda xp, p: xp.where(heads, p, 0.5),
                "clipped": lambda xp, p: xp.clip(p, 0.05, 0.95),
            }
        return self.resized(site, n).then(label := self.pick(list(ways)), ways[label])

    def rows(self, n, site):
        """n probability vectors."""
        table = plausible("simplex", self.rng, (max(n, 4), CATEGORIES))
        if site and kind_of(site) == "discrete":
            return self.looked_up(site, n, table[:4])
        if site is None or kind_of(site) != "simplex":
            return fixed(table[:n])
        index = self.rng.integers(0, site.formula.size // CATEGORIES, n)
        x = site.formula.then(
            "rows", lambda xp, w: w.reshape(*w.shape[:-1], -1, CATEGORIES)[..., index, :], size=n
        )
        ways = {
            "reversed": lambda xp, w: w[..., ::-1],
            "smoothed": lambda xp, w: 0.997 * w + 0.001,
            "blended": lambda xp, w: (w + w[..., ::-1, :]) / 2,
        }
        return x.then(label := self.pick(list(ways)), ways[label]) if self.chance(4) else x

    def parameter(self, kind, n, site, is_scalar):
        """`site` is the latent that it must read, if there is one."""
        wanted = {"spread": "positive", "rows": "simplex", "transitions": "simplex"}
        name = kind.removeprefix("one ")
        if self.theme == "common_scale" and name == "spread" and not self.chance(12):
            site = self.earlier("positive")
        elif site is None and self.chance(2):
            site = self.earlier(*([wanted.get(name, name), "discrete"], CHILDREN)[self.chance(6)])
        is_uniform = self.theme == "field" and name == "spread" and not self.chance(8)
        is_scalar = is_scalar or is_uniform or name != kind
        n = CATEGORIES if kind == "transitions" else 1 if is_scalar else n
        if name == "spread":
            x = self.positive(n, site, -0.5)
        else:
            x = getattr(self, "rows" if name == "transitions" else name)(n, site)
        if is_scalar and kind != "transitions":
            rows = (slice(None),) * (kind == "rows")
            return x.then("first", either(lambda x: x[0], lambda x: x[..., :1, *rows]))
        return x

    def site(self, label, n, parent=None, *, is_observed=False):
        """With n = 0 it is a scalar."""
        name = f"{'y' if is_observed else 'x'}{len(self.sites)}"
        if self.is_native and label.endswith("Scan"):
            label = {"NormalScan": "RandomWalk", "MarkovScan": "Categorical"}[label]
        if label == "Quadratic":
            family, n = QUADRATIC, max(n, 1)
        elif (family := ELEMENTWISE.get(label)) is None:
            family = joint_families(self.rng, n := min(max(n, 3), 12))[label]
        if family.support in STATES and not is_observed:
            room = int(np.log(MAX_STATES / self.states) / np.log(len(STATES[family.support])))
            if room < (n if family.is_joint else 1):
                return self.site("Normal", n)
            n = min(n, room)
            self.states *= len(STATES[family.support]) ** max(n, 1)
        plates = (n,) if n and not family.is_joint else ()
        is_vector = family.support in ("simplex", "tally")
        if plates and n in (4, 6, 12, 70) and family is not QUADRATIC and self.chance(3):
            plates = (2, n // 2)
        shape = (n,) if family.is_joint else plates + (CATEGORIES,) * is_vector
        kinds = family.parameters
        is_scale = parent is not None and kind_of(parent) == "positive" and "spread" in kinds
        slot = int(is_scale and (self.theme, parent.label) != ("log_space", "LogNormal"))
        parameters = tuple(
            self.parameter(
                kind, n, parent if k == slot else None, not n or (k > 0 and self.chance(2))
            )
            for k, kind in enumerate(kinds)
        )
        if label == "Poisson" and parent and parent.family.support == "binary" and n:
            rate = self.positive(n, self.earlier("positive"))
            parameters = (self.resized(parent, n).then("present", lambda xp, z, r: z * r, rate),)
        site = Site(name, label, family, shape, parameters, plates)
        if is_observed:
            data = plausible(family.support, self.rng, shape)
            is_far = label == "Normal" and self.theme == "gaussian" and self.chance(8)
            site = replace(site, data=np.asarray(data + 1000 * is_far))
        self.sites[name] = self.weighted(
            replace(site, spelling=self.pick(["plate", "expand", "event"]))
        )
        if label == "Flat":  # only a factor makes sure that it is proper
            anchor = (self.sites[name].formula, fixed(np.full(max(n, 1), 0.5)))
            shape = (max(n, 1),)
            factor = Site(f"f{name}", "Quadratic", QUADRATIC, shape, anchor, data=np.zeros(shape))
            self.sites[factor.name] = factor

    def weighted(self, site):
        """With a mask or a scale, now and then."""
        if site.label.endswith("Scan"):
            return site
        rows = site.plates if site.spelling != "event" else ()
        may_hide = site.data is not None or site.family.support in STATES
        if may_hide and rows and site.family is not QUADRATIC and self.chance(4):
            site = replace(site, mask=self.rng.random(rows) < 0.7)
        if self.is_native:
            return site
        n = int(np.prod(rows))
        if self.chance(4 if site.data is not None else 15):
            by_row = rows and self.chance(2)
            site = replace(site, scale=fixed(self.rng.uniform(0.7, 2, n) if by_row else 0.8))
        if site.data is None or not rows or not self.chance(4):
            return site
        other, way = self.earlier(*CHILDREN), self.pick(["shift", "switch", "scale"])
        if way == "shift" and site.label == "Normal":
            return replace(site, shift=self.term(other, n))
        if way == "scale":
            return replace(site, scale=self.positive(n, other))
        return replace(site, switch=self.resized(other, n).then("above", lambda xp, x: x > 0.5))

    def model(self):
        sizes = [9, 12, 10] if self.theme == "latent" else [2, 0, 0, 1, 3, 3, 4, 5, 6, 9, 12, 30]
        for k, labels in enumerate(THEMES[self.theme]):
            is_scale = k == 0 and self.theme in ("common_scale", "latent", "field")
            if k == 1 or is_scale or not self.chance(3):
                self.site(self.pick(labels), 0 if is_scale else self.pick(sizes))
        for latent in [site for site in self.sites.values() if site.data is None][::-1]:
            if not any(latent.name in site.reads for site in self.sites.values()) or self.chance(4):
                labels = CHILDREN[kind_of(latent)]
                labels = FAVOURED.get((self.theme, kind_of(latent)), labels)
                n = self.pick([4, 0, 1, 2, 3, 6, 9, 12, 70, max(latent.plates, default=5)])
                n = latent.formula.size if self.theme == "field" else n
                self.site(self.pick(labels), n, latent, is_observed=True)
        strategy = self.pick(
            ["auto", "auto", "collapse", "gibbs"] if self.theme != "latent" else ["auto"]
        )
        is_as_if_large = self.theme == "field" or self.chance(3)
        return Model(self.sites, self.is_native, strategy, is_as_if_large, tuple(self.choices))


@st.composite
def models(draw, theme):
    first = [list(THEMES).index(theme)]
    return Builder(lambda n: first.pop() if first else draw(st.integers(0, n - 1))).model()


def sampled(theme, number, count):
    """Some models for a seed. Hypothesis starts with the simplest, and follows each new one with
    close variants of it, so most are passed over."""
    found = []

    @seed(number)
    @settings(
        max_examples=7 * count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(models(theme))
    def collect(model):
        found.append(model)

    collect()
    return found[6::7]


def replayed(choices):
    remaining = iter(choices)
    return Builder(lambda n: next(remaining)).model()

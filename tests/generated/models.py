"""A generated model: its density from SciPy, and its graph from either front end."""

from contextlib import ExitStack
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro

import bayesplan as bp
from tests.generated.families import QUADRATIC, STATES, Family, plausible
from tests.generated.formulas import Formula, reference


@dataclass(frozen=True)
class Site:
    name: str
    label: str
    family: Family
    shape: tuple[int, ...]
    parameters: tuple[Formula, ...]
    plates: tuple[int, ...] = ()
    """Its batch shape."""
    spelling: str = "plate"
    """Or "expand", or "event"."""
    data: np.ndarray | None = None
    mask: np.ndarray | None = None
    scale: Formula | None = None
    switch: Formula | None = None
    """A mask that reads a latent."""
    shift: Formula | None = None
    """Added to the data, which then reads a latent."""

    @property
    def formula(self):
        return reference(self.name, self.shape)

    @property
    def reads(self):
        return {name for each in self.formulas for name in each.reads}

    @property
    def formulas(self):
        return [each for each in (*self.parameters, self.scale, self.switch, self.shift) if each]

    def log_density(self, values, batch):
        x = values[self.name] if self.data is None else np.repeat([self.data], batch, 0)
        x = x.reshape(batch, -1) + (self.shift(np, values) if self.shift else 0)
        parameters = [np.atleast_1d(each(np, values)) for each in self.parameters]
        each = self.family.log_density(x, *parameters) + np.zeros((batch, 1))
        each = each * self.scale(np, values) if self.scale else each
        each = np.where(self.switch(np, values), each, 0) if self.switch else each
        return (each if self.mask is None else np.where(self.mask.ravel(), each, 0)).sum(-1)

    def arranged(self, x):
        """A flat parameter along the plates."""
        is_flat = len(self.plates) == 2 and np.shape(x)[:1] == (np.prod(self.plates),)
        return x.reshape(*self.plates, *x.shape[1:]) if is_flat else x

    def law(self, *parameters):
        law = self.family.law(*map(self.arranged, parameters))
        if self.data is None and self.mask is not None:
            return law.expand(self.plates).mask(self.mask)
        if self.spelling == "plate":
            return law
        law = law.expand(self.plates)
        return law.to_event(len(self.plates)) if self.spelling == "event" else law

    @property
    def observed(self):
        """The data, with holes under the mask."""
        if self.mask is None or self.data is None or self.data.dtype != float:
            return self.data
        return np.where(self.mask, self.data, np.nan)

    def __repr__(self):
        marks = [each for each in ("data", "mask") if getattr(self, each) is not None]
        marks += [f"{k}={x}" for k in ("scale", "switch", "shift") if (x := getattr(self, k))]
        law = f"{self.label}{list(self.parameters)} {self.spelling}"
        return " ".join([f"{self.name}{list(self.shape)} ~ {law}", *marks])


@dataclass(frozen=True)
class Model:
    sites: dict[str, Site]
    is_native: bool
    strategy: str
    is_as_if_large: bool
    """Whether the planner is to use its methods for large blocks."""
    choices: tuple[int, ...]

    def log_density(self, values, names=None):
        """Of some sites, at values that have a leading axis of one length or of length 1."""
        batch = max(map(len, values.values()))
        values = {k: np.broadcast_to(x, (batch, *x.shape[1:])) for k, x in values.items()}
        sites = self.sites.values() if names is None else map(self.sites.get, names)
        with np.errstate(divide="ignore"):
            return sum((site.log_density(values, batch) for site in sites), np.zeros(batch))

    def points(self, rng, count):
        latents = (site for site in self.sites.values() if site.data is None)
        points = {s.name: plausible(s.family.support, rng, (count, *s.shape)) for s in latents}
        for formula in (each for site in self.sites.values() for each in site.parameters):
            if formula.label == "present":  # an absence may be impossible
                (name,) = formula.arguments[0].reads
                points[name] = np.ones_like(points[name])
        return points

    @property
    def has_switched_bounds(self):
        bounds = (k for site in self.sites.values() if site.label == "Bounded" for k in site.reads)
        return any(self.sites[name].family.support in (*STATES, "count") for name in bounds)

    @property
    def is_smooth(self):
        """Whether differences of the density should equal JAX's gradient."""
        formulas = [each for site in self.sites.values() for each in site.formulas]
        return not any(each.bent for each in formulas)

    def graph(self):
        return bp.trace(self._native) if self.is_native else bp.from_numpyro(self._numpyro)

    def _numpyro(self):
        values = {}
        for name, site in self.sites.items():
            parameters = [each(jnp, values) for each in site.parameters]
            with ExitStack() as stack:
                if site.mask is not None and site.data is not None:
                    stack.enter_context(numpyro.handlers.mask(mask=site.mask))
                if site.switch:
                    switch = site.arranged(site.switch(jnp, values))
                    stack.enter_context(numpyro.handlers.mask(mask=switch))
                if site.scale:
                    scale = site.arranged(site.scale(jnp, values))
                    stack.enter_context(numpyro.handlers.scale(scale=scale))
                if site.family is QUADRATIC:
                    numpyro.factor(name, site.family.law(*parameters))
                elif site.label.endswith("Scan"):
                    values[name] = site.family.law(name, *parameters)
                else:
                    for k, size in enumerate(site.plates[::-1] if site.spelling == "plate" else ()):
                        stack.enter_context(numpyro.plate(f"{name} plate {k}", size))
                    data = site.observed
                    data = data + site.arranged(site.shift(jnp, values)) if site.shift else data
                    values[name] = numpyro.sample(name, site.law(*parameters), obs=data)

    def _native(self):
        handles = {}

        def calculated(name, formula):
            names = sorted(formula.reads)
            return bp.det(
                name,
                lambda *given: formula(jnp, dict(zip(names, given))),
                *map(handles.get, names),
                linear_in=[each for each in names if self.sites[each].family.support == "real"],
            )

        for name, site in self.sites.items():
            parents = [calculated(f"{name} {k}", each) for k, each in enumerate(site.parameters)]
            sizes = site.plates if site.spelling == "plate" else ()
            plates = [bp.plate(f"{name} plate {k}", size) for k, size in enumerate(sizes)]
            if site.family is QUADRATIC:
                bp.joint_prior(name, site.family.law, *parents)
            elif site.data is None:
                handles[name] = bp.sample(name, site.law, *parents, plate=plates)
            else:
                bp.observe(
                    name, site.law, *parents, obs=site.observed, mask=site.mask, plate=plates
                )

    def __repr__(self):
        front = "native" if self.is_native else "NumPyro"
        replay = f"python -m tests.generated --replay {','.join(map(str, self.choices))}"
        return "\n".join([f"{front}, {self.strategy}: {replay}", *map(repr, self.sites.values())])

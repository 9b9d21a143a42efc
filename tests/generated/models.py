"""A generated model: its density from SciPy, and its graph from either front end."""

from contextlib import ExitStack
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro

import bayesplan as bp
from tests.generated.families import QUADRATIC, Family, plausible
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
    scale: np.ndarray | float | None = None

    @property
    def formula(self):
        return reference(self.name, self.shape)

    @property
    def reads(self):
        return {name for each in self.parameters for name in each.reads}

    def log_density(self, values, batch):
        x = (
            values[self.name]
            if self.data is None
            else np.broadcast_to(self.data, (batch, *self.shape))
        )
        parameters = [np.atleast_1d(each(np, values)) for each in self.parameters]
        each = self.family.log_density(x.reshape(batch, -1), *parameters)
        each = each if self.scale is None else each * self.scale
        return (each if self.mask is None else np.where(self.mask, each, 0)).sum(-1) + np.zeros(
            batch
        )

    def law(self, *parameters):
        if len(self.plates) == 2:
            parameters = [x.reshape(self.plates) if np.ndim(x) else x for x in parameters]
        law = self.family.law(*parameters)
        if self.data is None and self.mask is not None:
            return law.expand(self.plates).mask(self.mask)
        if self.spelling == "plate":
            return law
        law = law.expand(self.plates)
        return law.to_event(len(self.plates)) if self.spelling == "event" else law

    @property
    def observed(self):
        """The data, with holes under the mask."""
        if (
            self.mask is None
            or self.data is None
            or self.data.dtype != float
            or self.family.is_joint
        ):
            return self.data
        return np.where(self.mask, self.data, np.nan)

    def __repr__(self):
        marks = [each for each in ("data", "mask", "scale") if getattr(self, each) is not None]
        return f"{self.name}{list(self.shape)} ~ {self.label}{list(self.parameters)} {self.spelling} {' '.join(marks)}"


@dataclass(frozen=True)
class Model:
    sites: dict[str, Site]
    is_native: bool
    strategy: str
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
        return {s.name: plausible(s.family.support, rng, (count, *s.shape)) for s in latents}

    def graph(self):
        return bp.trace(self._native) if self.is_native else bp.from_numpyro(self._numpyro)

    def _numpyro(self):
        values = {}
        for name, site in self.sites.items():
            parameters = [each(jnp, values) for each in site.parameters]
            with ExitStack() as stack:
                if site.mask is not None and site.data is not None:
                    stack.enter_context(numpyro.handlers.mask(mask=site.mask))
                if site.scale is not None:
                    stack.enter_context(numpyro.handlers.scale(scale=site.scale))
                if site.family is QUADRATIC:
                    numpyro.factor(name, site.family.law(*parameters))
                elif site.label.endswith("Scan"):
                    values[name] = site.family.law(name, *parameters)
                else:
                    for k, size in enumerate(site.plates[::-1] if site.spelling == "plate" else ()):
                        stack.enter_context(numpyro.plate(f"{name} plate {k}", size))
                    values[name] = numpyro.sample(name, site.law(*parameters), obs=site.observed)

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

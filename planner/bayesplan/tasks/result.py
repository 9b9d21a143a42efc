"""An answer that carries its evidence."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..graph import Graph
from ..graph.outline import Outline
from ..planning import Schedule
from ..planning.table import listed
from .delta import delta_method
from .exporting import to_arviz
from .fitting.approximating import Approximation
from .record import Check, Component, Record
from .saving import save
from .summary import Summary

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    kind: str
    """The kind of the task that it answers."""
    plan: Schedule
    record: Record
    warnings: tuple[str, ...]
    graph: Graph | None
    """None if it was loaded without one."""
    draws: Arrays = field(default_factory=dict)
    """Equally weighted, of shape (chain, draw, *shape)."""
    sample_stats: Arrays = field(default_factory=dict)
    log_likelihood: Arrays = field(default_factory=dict)
    """Of each observation at each draw; NaN where there is none."""
    observed: Arrays = field(default_factory=dict)
    approximations: tuple[Approximation, ...] = ()
    """One for each part of the model that was approximated, on request."""
    values: Arrays = field(default_factory=dict)
    """A point estimate of each latent."""
    standard_errors: Arrays = field(default_factory=dict)
    components: tuple[Component, ...] = ()
    checks: dict[str, Check] = field(default_factory=dict)
    """What `bayesplan.check` has found."""

    @cached_property
    def nodes(self) -> dict[str, Outline]:
        return {node.name: node for node in self.plan.nodes}

    @property
    def log_evidence(self) -> float:
        if self.kind != "evidence":
            raise AttributeError("Only the result of an EvidenceTask has a log evidence.")
        return math.fsum(each.log_evidence for each in self.components)

    @property
    def standard_error(self) -> float:
        """Of `log_evidence`; zero where that is exact."""
        if self.kind != "evidence":
            raise AttributeError("That is the evidence's. A point estimate has `standard_errors`.")
        return math.hypot(*(each.standard_error for each in self.components))

    def summary(self, *names: str, each: int | None = None) -> Summary:
        """Statistics for each element of the named variables, or for `each` of them.

        By default it covers the latents, and for a prediction the observed nodes.
        """
        if self.kind == "evidence":
            rows = {listed(c.nodes): (c.log_evidence, c.standard_error) for c in self.components}
            rows = {"in all": (self.log_evidence, self.standard_error)} | rows
            return Summary(rows, ("log_evidence", "standard_error"), np.array([*rows.values()]))
        held = self.values or self.draws
        if strangers := [name for name in names if name not in held]:
            raise KeyError(f"There is no {strangers[0]!r}, only {list(held)}.")
        nodes = [self.nodes[name] for name in names or self.main]
        if self.values:
            return Summary.of_estimates(nodes, self.values, self.standard_errors, each)
        return Summary.of_draws(nodes, self.draws, each, self.record.pareto_k)

    @property
    def main(self) -> tuple[str, ...]:
        """The variables that the task was about."""
        kinds = {"predictive": ("observed",), "simulation": ("latent", "observed")}
        held, wanted = self.values or self.draws, kinds.get(self.kind, ("latent",))
        return tuple(name for name in held if self.nodes[name].kind in wanted)

    def delta(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A node's value at an approximation's centre, and its sd by the delta method."""
        return delta_method(self.model[name].value, self.approximations, self.draws)

    @property
    def model(self) -> Graph:
        if self.graph is None:
            raise ValueError("This needs the model. Load the result with bp.load(path, graph).")
        return self.graph

    def to_arviz(self, *names: str, log_likelihood: bool = True) -> Any:
        """The named variables, by default all, in ArviZ's container. Needs the `plots` extra."""
        return to_arviz(self, names, log_likelihood=log_likelihood)

    def save(self, path: str | os.PathLike[str]) -> None:
        """One file, which `bayesplan.load` reads. A failure leaves any earlier file as it was."""
        save(self, path)

    def __repr__(self) -> str:
        if self.kind == "evidence":
            return f"Result(log evidence {self.log_evidence:.3f} +- {self.standard_error:.2g})"
        if self.values:
            return f"Result(estimates of {listed(self.main, 60)})"
        chains, draws = self.record.shape
        record = self.record
        status = record.accuracy if record.accuracy == "approximate" else record.stopped
        return f"Result({chains} x {draws} draws of {listed(list(self.draws), 60)}, {status})"

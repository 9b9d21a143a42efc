"""Draws of every node: from the prior, fixed values or a posterior, perhaps under a change."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from bayesplan_backends.expressions import constant, value_of

from ..errors import ModelError
from ..graph import Graph, Node, Values
from ..graph.data import clean
from ..graph.laws import family, in_support, reads
from ..graph.missing import counted
from ..graph.opening import Opened, in_fitted_terms, reopened
from ..graph.retracing import observations
from ..planning import Schedule, Strategy
from .forward_task import ForwardTask, repeated
from .simulating import Step, forward
from .simulating.hazards import refuse_reading_data, refuse_shifting_rows
from .simulating.identity import check_columns, replaced_rows
from .task import Answer, check_names, need_room


def _fixed(node: Node, value: Any) -> np.ndarray:
    array = clean(value, node.name).value
    if not np.isfinite(array).all() or (node.value.dtype.kind in "ib" and (array % 1).any()):
        wanted = "whole numbers" if node.value.dtype.kind in "ib" else "finite"
        raise ModelError(f"the values given for it must be {wanted}.", node.name)
    try:
        return np.broadcast_to(array.astype(node.value.dtype), node.shape)
    except ValueError:
        raise ModelError(f"it has shape {node.shape}, not {array.shape}.", node.name) from None


def _is_moved(old: Node, new: Node, facts: Values) -> bool:
    """Whether the node's distribution is another at the same values of its parents."""
    if not reads(new.law) <= facts.keys():
        return True
    some = {name: values[0, :20] for name, values in facts.items()}
    return not Step(new, known=np.True_, factual=old).is_unmoved(some, some, len(some[old.name]))


def _check_read(graph: Graph, new: Graph, det: str) -> None:
    was_read = any(det in node.parents for node in graph.nodes.values())
    if was_read and not any(det in node.parents for node in new.nodes.values()):
        raise ModelError(
            "the model does not use what numpyro.deterministic returns, so setting it would change"
            " nothing. Write m = numpyro.deterministic(name, m), outside any scan.",
            det,
        )


def _check_support(node: Node, value: np.ndarray) -> None:
    inside = in_support(node.law, constant(value))
    if inside.is_constant and not value_of(inside):
        raise ModelError(
            f"the value given is outside the support of {family(node.law)}.", node.name
        )


class SimulationTask(ForwardTask):
    kind: Literal["simulation"] = "simulation"
    chains: PositiveInt = 4
    """Without a posterior; `draws` is then 1,000 by default."""
    values: Mapping[str, Any] = Field(default={}, exclude=True, repr=False)
    """Latents that are held at these values."""
    do: Mapping[str, Any] = Field(default={}, exclude=True, repr=False)
    """Nodes or inputs that are set from outside. Whatever follows from them responds."""
    counterfactual: bool = False
    """Each node keeps the noise that gave it its observed or posterior value."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (both := set(self.values) & set(self.do)) and not self.counterfactual:
            raise ValueError(f"{sorted(both)} are in both `values` and `do`.")
        if self.counterfactual and self.data:
            raise ValueError("A counterfactual is about the fitted data. Change inputs by `do`.")
        return self

    def _opened(self, graph: Graph) -> tuple[Opened, dict[str, Any]]:
        """The model under the new inputs, and the values of the nodes that are set."""
        settings = {
            k: v for k, v in self.do.items() if k in graph.names("latent", "observed", "det")
        }
        inputs = {name: value for name, value in self.do.items() if name not in settings}
        inputs = in_fitted_terms(graph, {**self.data, **inputs})
        new = reopened(graph, inputs, dets := [k for k in settings if graph[k].kind == "det"])
        for name in dets:
            _check_read(graph, new.graph, name)
        refuse_reading_data(graph, new, inputs)
        if inputs and (self.posterior is not None or self.values):
            check_columns(graph, new.graph)
            appends = not replaced_rows(graph, new, inputs)
            refuse_shifting_rows(graph, new, inputs, appends=appends, are_alike=False)
        # To set the argument that a node observes is to set that node.
        fed = {name: new.data[name] for name, feed in new.feeds.items() if feed in self.do}
        return new, fed | settings

    def _steps(
        self, graph: Graph, new: Graph, facts: Values, settings: Values
    ) -> Iterator[tuple[Step, str]]:
        moved = set(settings)
        for name in dict.fromkeys([*new.names("latent", "observed"), *settings]):
            node = new[name]
            if name in settings:
                yield Step(node, settings[name], np.True_), "set"
            elif name not in facts:
                yield Step(node), "drawn given its parents"
            elif facts[name].shape[2:] != node.shape:
                cure = "PredictiveTask draws new groups and forecasts."
                raise ModelError(f"the new inputs change its shape. {cure}", name)
            elif self.counterfactual:
                step = Step(node, facts[name], counted(graph[name]), factual=graph[name])
                yield step, "keeps its noise"
            elif name in self.values:
                yield Step(node, facts[name], np.True_), "held fixed"
            elif reads(node.law) & moved or (self.do and _is_moved(graph[name], node, facts)):
                moved.add(name)
                yield Step(node), "drawn afresh, since the change reaches it"
            else:
                yield Step(node, facts[name], np.True_), "taken from the posterior"

    def prepared(self, graph: Graph, strategy: Strategy) -> tuple[Schedule, Answer]:
        check_names(graph, "values", self.values, "latent")
        facts, shape = Values(), (self.chains, self.draws or 1000)
        lacks_facts = self.counterfactual and not self.values.keys() >= set(graph.latents)
        if self.posterior is not None or lacks_facts:
            facts, shape = self.latents(graph)
        if not self.data:
            need_room(*shape, graph.size(set(graph.latents) - facts.keys() - self.values.keys()))
        new, settings = self._opened(graph)
        for name, value in self.values.items():
            _check_support(new.graph[name], held := _fixed(new.graph[name], value))
            facts[name] = repeated(held, shape)
        if self.counterfactual:
            facts |= {name: repeated(each, shape) for name, each in observations(graph).items()}
        settings = {k: repeated(_fixed(new.graph[k], v), shape) for k, v in settings.items()}
        pairs = list(self._steps(graph, new.graph, facts, settings))
        steps, roles = [step for step, _ in pairs], {step.node.name: role for step, role in pairs}
        schedule = self.schedule(new.graph, steps, shape, roles)
        draw = forward(
            new.graph, new.reading and new.reading.model, steps, facts, check_domains=True
        )
        return schedule, partial(self.result, self.kind, new.graph, draw, shape, {}, ())

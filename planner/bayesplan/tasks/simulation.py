"""Draws of every node: from the prior, fixed values or a posterior, perhaps under a change."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from ..errors import ModelError
from ..graph import Graph, Node, Values
from ..graph.data import clean
from ..graph.laws import reads
from ..graph.missing import counted
from ..graph.retracing import observations, opened
from ..planning import Schedule, Strategy
from .forward_task import ForwardTask, repeated
from .simulating import Step, forward
from .task import Answer, check_names


def _fixed(node: Node, value: Any) -> np.ndarray:
    array = clean(value, node.name).value
    if not np.isfinite(array).all() or (node.value.dtype.kind in "ib" and (array % 1).any()):
        wanted = "whole numbers" if node.value.dtype.kind in "ib" else "finite"
        raise ModelError(f"the values given for it must be {wanted}.", node.name)
    try:
        return np.broadcast_to(array.astype(node.value.dtype), node.shape)
    except ValueError:
        raise ModelError(f"it has shape {node.shape}, not {array.shape}.", node.name) from None


def _readers(graph: Graph, name: str, *kinds: Any) -> bool:
    return any(name in graph[each].parents for each in graph.names(*kinds))


def _is_moved(old: Node, new: Node, facts: Values, inputs: Mapping[str, Any]) -> bool:
    """Whether inputs that were set from outside change the node's own distribution."""
    if not inputs or not reads(new.law) <= facts.keys():
        return bool(inputs)
    some = {name: values[0, :20] for name, values in facts.items()}
    count = len(some[old.name])
    return not Step(new, known=np.asarray(True), factual=old).is_unmoved(some, some, count)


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

    def prepared(self, graph: Graph, strategy: Strategy) -> tuple[Schedule, Answer]:
        check_names(graph, "values", self.values, "latent")
        is_given = self.values.keys() >= set(graph.latents)
        latents, shape = Values(), (self.chains, self.draws or 1000)
        if self.posterior is not None or (self.counterfactual and not is_given):
            latents, shape = self.latents(graph)
        sites = graph.names("latent", "observed", "det")
        inputs = {name: value for name, value in self.do.items() if name not in sites}
        dets = [name for name in self.do if name in graph.names("det")]
        new = opened(graph, {**self.data, **inputs}, dets)
        for name in dets:
            if _readers(graph, name, "latent", "observed", "det") and not _readers(
                new.graph, name, "latent", "observed", "det"
            ):
                raise ModelError(
                    "the model does not use what numpyro.deterministic returns, so setting it would"
                    " change nothing. Write m = numpyro.deterministic(name, m), outside any scan.",
                    name,
                )

        held = {k: repeated(_fixed(new.graph[k], v), shape) for k, v in self.values.items()}
        facts = latents | held
        if self.counterfactual:
            facts |= {name: repeated(each, shape) for name, each in observations(graph).items()}
        steps, roles, moved = list[Step](), dict[str, str](), set(self.do)
        for name in new.graph.names("latent", "observed") + tuple(dets):
            node = new.graph[name]
            if name in self.do and name not in inputs:
                step, role = (
                    Step(node, repeated(_fixed(node, self.do[name]), shape), np.asarray(True)),
                    "set",
                )
            elif name not in facts:
                step, role = Step(node), "drawn given its parents"
            elif facts[name].shape[2:] != node.shape:
                cure = "PredictiveTask draws new groups and forecasts."
                raise ModelError(f"the new inputs change its shape. {cure}", name)
            elif self.counterfactual:
                step = Step(node, facts[name], counted(graph[name]), factual=graph[name])
                role = "keeps its noise"
            elif name not in held and (
                reads(node.law) & moved or _is_moved(graph[name], node, facts, inputs)
            ):
                step, role = Step(node), "drawn afresh, since the change reaches it"
                moved.add(name)
            else:
                step = Step(node, facts[name], np.asarray(True))
                role = "held fixed" if name in held else "taken from the posterior"
            steps, roles = [*steps, step], roles | {name: role}

        schedule = self.schedule(new.graph, steps, shape, roles)
        model = new.reading and new.reading.model
        draw = forward(new.graph, model, steps, facts, check_domains=True)
        return schedule, lambda run: self.result(self.kind, run, new.graph, draw, shape, {})

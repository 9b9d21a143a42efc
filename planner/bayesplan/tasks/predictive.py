"""What the fitted model expects to see: again, where data are masked, or under new inputs."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from ..errors import ModelError
from ..graph import Graph, Values
from ..graph.density import is_imputed
from ..graph.laws import unwrapped
from ..graph.missing import counted
from ..graph.opening import Opened, in_fitted_terms, reopened
from ..graph.retracing import observations
from ..planning import Refused, Schedule, Strategy
from .forward_task import ForwardTask, repeated
from .simulating import Step, forward
from .simulating.hazards import refuse_shifting_rows
from .simulating.identity import check_columns, goes_by_row, replaced_rows, resized
from .task import Answer, Names, check_names

_BY_ROW = "drawn afresh, since it has an element for each row"


class PredictiveTask(ForwardTask):
    kind: Literal["predictive"] = "predictive"
    redraw: Names = ()
    """Latents to draw afresh given their parents, as for groups that are all new."""
    reuse: Names = ()
    """Latents that keep their posterior although they have an element for each replaced row."""

    def _latent_steps(
        self, graph: Graph, new: Graph, latents: Values, rows: set[tuple[int, int]]
    ) -> Iterator[tuple[Step, str]]:
        for node in (new[name] for name in new.latents):
            name = node.name
            if name not in latents:
                yield Step(node), "drawn given its parents"
            elif name in self.redraw:
                yield Step(node), "drawn afresh given its parents"
            elif len(node.shape) != len(graph[name].shape):
                shapes = f"{graph[name].shape} to {node.shape}"
                raise ModelError(f"the new data change its shape from {shapes}.", name)
            elif name not in self.reuse and goes_by_row(graph, new, node, rows):
                yield Step(node), _BY_ROW
            else:
                step = Step(node, *resized(latents[name], node.shape))
                rest = ", and its new elements drawn given those" * (not step.is_fixed)
                yield step, f"taken from the posterior{rest}"

    def _observations(self, graph: Graph, new: Opened, *, has_new_rows: bool) -> Values:
        """The data that go with the predicted rows, NaN where there are none."""
        fitted, found = observations(graph), {}
        for name in set(graph.names("observed")) & new.graph.nodes.keys():
            given, shape = new.data.get(name), new.graph[name].shape
            # Observations that were not replaced belong to the fitted rows alone.
            is_replaced = name in self.data or new.feeds.get(name) in self.data
            is_old = given is not None and np.array_equal(given, fitted.get(name, ()), True)
            if given is not None and (is_replaced or not (is_old and has_new_rows)):
                found[name] = given
            elif name in fitted and not has_new_rows and fitted[name].ndim == len(shape):
                padded, known = resized(1.0 * fitted[name][None, None], shape)
                found[name] = np.where(known, padded[0, 0], np.nan)
        return {name: found[name] for name in new.graph.nodes if name in found}

    def prepared(self, graph: Graph, strategy: Strategy) -> tuple[Schedule, Answer]:
        check_names(graph, "redraw and reuse", (*self.redraw, *self.reuse), "latent")
        if not (observed := graph.names("observed")):
            grounds = ["The model has no observed node to predict."]
            raise Refused("cannot_simulate", grounds, "Write its likelihood as a distribution.")
        latents, shape = self.latents(graph)
        new, rows = Opened(graph, observations(graph)), set[tuple[int, int]]()
        is_recurrent = any(graph[name].in_scan for name in self.redraw)
        if self.data or is_recurrent or any(is_imputed(graph, name) for name in graph.latents):
            new = reopened(graph, inputs := in_fitted_terms(graph, self.data))
            rows = replaced_rows(graph, new, inputs)
        pairs = list(self._latent_steps(graph, new.graph, latents, rows))
        pairs = [(step, role) for step, role in pairs if step.node.name not in observed]
        by_row = [step.node.name for step, role in pairs if role == _BY_ROW]
        if self.data:
            check_columns(graph, new.graph)
            are_alike = not (by_row or self.reuse or self.redraw)
            refuse_shifting_rows(graph, new, inputs, appends=not rows, are_alike=are_alike)

        data = self._observations(graph, new, has_new_rows=bool(rows))
        for node in (new.graph[name] for name in observed if name in new.graph.nodes):
            step = Step(node, replicates=True)
            if node.name in data:
                seen = counted(node) if unwrapped(node.law) is not step.law else True
                known = np.isfinite(data[node.name]) & seen
                step = Step(node, repeated(data[node.name], shape), known, replicates=True)
            pairs.append((step, "predicted"))

        steps, roles = [step for step, _ in pairs], {step.node.name: role for step, role in pairs}
        schedule = self.schedule(new.graph, steps, shape, roles)
        nodes = tuple(  # with obs=None they have become latents
            node.model_copy(update={"kind": "observed"}) if node.name in observed else node
            for node in schedule.nodes
        )
        draw = forward(new.graph, new.reading and new.reading.model, steps)
        notes = [
            f"{name!r} has an element for each row, so the new rows got new ones. To continue the"
            " fitted rows, append the new ones to them; to keep its posterior, name it in `reuse`."
            for name in by_row
        ]
        answer = partial(self.result, self.kind, new.graph, draw, shape, data, notes)
        return schedule.model_copy(update={"nodes": nodes}), answer

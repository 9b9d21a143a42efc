"""What the fitted model expects to see: again, where data are masked, or under new inputs."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from ..errors import ModelError
from ..graph import Graph, Values
from ..graph.laws import unwrapped
from ..graph.missing import counted
from ..graph.retracing import Opened, observations, opened
from ..planning import Refused, Schedule, Strategy
from .forward_task import ForwardTask, repeated
from .simulating import Step, forward
from .simulating.identity import goes_by_row, replaced_rows, resized
from .task import Answer, Names, check_names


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
            elif name not in self.reuse and goes_by_row(graph, node, rows):
                yield Step(node), "drawn afresh, since it has an element for each row"
            else:
                step = Step(node, *resized(latents[name], node.shape))
                rest = ", and its new elements drawn given those" * (not step.is_fixed)
                yield step, f"taken from the posterior{rest}"

    def prepared(self, graph: Graph, strategy: Strategy) -> tuple[Schedule, Answer]:
        check_names(graph, "redraw and reuse", (*self.redraw, *self.reuse), "latent")
        if not graph.names("observed"):
            grounds = ["The model has no observed node to predict."]
            raise Refused("cannot_simulate", grounds, "Write its likelihood as a distribution.")
        latents, shape = self.latents(graph)
        fitted = observations(graph)
        is_recurrent = any(graph[name].in_scan for name in self.redraw)
        new = opened(graph, self.data) if self.data or is_recurrent else Opened(graph, fitted)
        rows = replaced_rows(graph, new) if self.data else set()
        pairs = list(self._latent_steps(graph, new.graph, latents, rows))
        pairs = [pair for pair in pairs if pair[0].node.name not in graph.names("observed")]

        data = {}
        for name in (name for name in graph.names("observed") if name in new.graph.nodes):
            node, given = new.graph[name], new.data.get(name)
            # Observations that were not replaced belong to the fitted rows alone.
            is_stale = given is not None and np.array_equal(
                given, fitted.get(name, ()), equal_nan=True
            )
            if given is not None and not (is_stale and rows):
                data[name] = given
            elif name in fitted and not rows and fitted[name].ndim == len(node.shape):
                padded, known = resized(1.0 * fitted[name][None, None], node.shape)
                data[name] = np.where(known, padded[0, 0], np.nan)
            step = Step(node, replicates=True)
            if name in data:
                # A mask hides a whole row from later nodes no more than it did in the fit.
                seen = counted(node) if unwrapped(node.law) is not step.law else True
                known = np.isfinite(data[name]) & seen
                step = Step(node, repeated(data[name], shape), known, replicates=True)
            pairs.append((step, "predicted"))

        steps, roles = [step for step, _ in pairs], {step.node.name: role for step, role in pairs}
        schedule = self.schedule(new.graph, steps, shape, roles)
        nodes = [
            n.model_copy(update={"kind": "observed"}) if roles.get(n.name) == "predicted" else n
            for n in schedule.nodes
        ]
        draw = forward(new.graph, new.reading and new.reading.model, steps)
        notes = [
            f"{name!r} has an element for each row, so the new rows got new ones. To continue the"
            " fitted rows, append the new ones to them; to keep its posterior, name it in `reuse`."
            for name, role in roles.items()
            if role.endswith("each row")
        ]
        return schedule.model_copy(update={"nodes": tuple(nodes)}), lambda run: self.result(
            self.kind, run, new.graph, draw, shape, data, notes
        )

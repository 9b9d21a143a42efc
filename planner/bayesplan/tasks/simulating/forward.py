"""All of a model's nodes drawn in order, a batch of draws at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import networkx as nx
import numpy as np

from bayesplan_backends.expressions import Expr, Program, stage, widest

from ...graph import Graph, Values
from ...graph.laws import leaves, reads
from ...planning import Refused
from ..draws import batches
from ..fitting import Session
from .recurrence import Recurrence
from .steps import Step


def _ordered(steps: Sequence[Step]) -> list[list[Step]]:
    """In the model's order, but with steps that feed back into each other together."""
    needs: nx.DiGraph = nx.DiGraph()
    number = {step.node.name: k for k, step in enumerate(steps)}
    needs.add_nodes_from(range(len(steps)))
    for k, step in enumerate(steps):
        needs.add_edges_from((number[name], k) for name in reads(step.law) if name in number)
    groups = nx.condensation(needs)
    members = nx.get_node_attributes(groups, "members")
    order = nx.lexicographical_topological_sort(groups, lambda group: min(members[group]))
    return [[steps[k] for k in sorted(members[group])] for group in order]


def _domain(step: Step) -> Program:
    """The conditions under which the node's parameters make a distribution."""
    name, scale = step.node.name, vars(step.law).get("scale")
    guards = [each for each in step.node.guards if name not in each.symbols]
    is_moving = isinstance(scale, Expr) and scale.symbols
    return Program([*guards, *([stage(lambda s: ~jnp.less(s, 0), scale)] if is_moving else [])])


def forward(
    graph: Graph,
    model: Callable[[], Any] | None,
    steps: Sequence[Step],
    factual: Values | None = None,
    *,
    check_domains: bool = False,
) -> Callable[[Session], Values]:
    """`model` is the graph's function, for its scans. `factual` are draws whose noise is kept."""
    fixed = {step.node.name: step.given for step in steps if step.is_fixed}
    groups, recurrences = _ordered([step for step in steps if not step.is_fixed]), {}
    earlier = {step.node.name: step.node.value for step in steps if step.is_fixed}
    for group in groups:
        first = group[0]
        is_open = any(step.factual or not step.known.all() for step in group)
        if (len(group) > 1 or first.node.name in reads(first.law)) and is_open:
            assert model is not None
            recurrences[first] = Recurrence(model, graph, group, dict(earlier))
        for step in group:
            if not step.factual and (step.replicates or first not in recurrences):
                step.prepare()
        earlier |= {step.node.name: step.node.value for step in group}
    moving = [step for group in groups for step in group]
    domains = {step: _domain(step) for step in moving if check_domains}
    width = widest([*(e for step in moving for e in leaves(step.law)), *(s.noise for s in moving)])

    def batch(
        group: list[Step],
        values: Values,
        given: Values,
        facts: Values,
        streams: Mapping,
        count: int,
    ) -> Values:
        """The group's draws. What the later nodes are to see goes into `values`."""
        own = {step.node.name: step for step in group}
        values |= {name: given[name] for name in own if name in given}
        if group[0].factual and all(step.is_unmoved(values, facts, count) for step in group):
            return {name: given[name] for name in own}
        noise = {
            name: step.kept_noise(facts, given[name], streams[name], count)
            for name, step in own.items()
            if step.factual
        }
        if recurrence := recurrences.get(group[0]):
            values |= recurrence(values, given, noise, streams[group[0].node.name, "scan"], count)
        drawn = {}
        for name, step in own.items():
            if recurrence and not step.replicates:
                drawn[name] = values[name]
            elif step.factual:
                drawn[name] = values[name] = step.from_noise(values, noise[name], count)
            else:
                fresh = step.drawn(values, given.get(name), streams[name], count)
                if recurrence:
                    fresh = np.where(step.known, fresh, values[name])
                elif not step.known.all():
                    values[name] = (
                        np.where(step.known, given[name], fresh) if name in given else fresh
                    )
                drawn[name] = fresh if step.replicates else values[name]
            if step in domains and not all(map(np.all, domains[step](values, count))):
                raise Refused(
                    "cannot_simulate",
                    [f"Some draws put a parameter of {name!r} outside its domain."],
                    "Choose priors that keep it there: a scale above 0, a probability in [0, 1].",
                )
        return drawn

    def run(session: Session) -> Values:
        shape = session.chains, session.draws
        store = {s.node.name: np.empty((*shape, *s.node.shape), s.dtype) for s in moving}
        sources = {step.node.name: step.given for step in steps if step.given is not None}

        def chain(number: int) -> None:
            purposes = [*store, *((step.node.name, "scan") for step in recurrences)]
            streams = {each: session.rng("simulate", number, each) for each in purposes}
            for rows in batches(session.draws, width):
                count = rows.stop - rows.start
                given = {name: array[number, rows] for name, array in sources.items()}
                facts = {name: array[number, rows] for name, array in (factual or {}).items()}
                values = {name: given[name] for name in fixed}
                for group in groups:
                    for name, drawn in batch(group, values, given, facts, streams, count).items():
                        store[name][number, rows] = drawn
                session.workers.advance(count)

        with session.phase("simulation"):
            session.workers.begin("simulating", session.chains * session.draws)
            session.workers.map(chain, range(session.chains))
        return fixed | store

    return run

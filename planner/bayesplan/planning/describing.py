"""A part as the rows of a plan."""

from collections.abc import Iterator
from dataclasses import replace

from .aim import Aim
from .choosing import estimates
from .parts import Part
from .schedule import MODES, SAMPLED, SAMPLER_NAMES, Block, Cost, Execution


def _sampler_name(part: Part) -> str:
    if part.sampler == "nested_laplace" and not part.reshaping:
        part = replace(part, sampler="auto")
    return "independence sampler" if part.tries_independence else SAMPLER_NAMES[part.sampler]


def _description(part: Part) -> str:
    name = _sampler_name(part)
    sampler = f"{name} on {part.dimension:,} dimension{'s' * (part.dimension != 1)}"
    sampler += " (NUTS if it fits poorly)" * name.startswith("independence")
    if part.stepped:
        smooth = part.coordinates.dimension
        sampler = (
            f"HMCGibbs: Metropolis steps on {part.stepped.size:,} discrete, NUTS on {smooth:,}"
        )
    if part.reshaping and part.sampler != "nested_laplace":
        sampler = f"reparameterise, {sampler}, which samples the true posterior"
    return {
        "exact": "independent exact draws, no chain",
        "collapse": f"integrate out, {sampler}, draw back exactly",
        "gibbs": f"HMCGibbs: exact conditional draws, {sampler}",
        "sample": sampler,
    }[part.style]


def execution_of(part: Part, aim: Aim) -> Execution:
    variables = part.problem.latents
    seconds = {} if part.sampler in MODES else estimates(part)
    text = aim.described(part, _description(part))
    return Execution(variables=variables, style=part.style, description=text, seconds=seconds)


def blocks_of(part: Part) -> Iterator[Block]:
    size = part.problem.graph.size
    for offer in part.offers:
        cost = Cost(seconds=offer.elimination.seconds, bytes=8 * offer.elimination.elements)
        yield Block(
            variables=offer.variables,
            size=size(offer.variables),
            route=offer.route,
            exact=True,
            method=offer.method,
            certificates=offer.certificates,
            cost=cost,
        )
    if block := part.reshaping:
        role = "approximate" if part.sampler == "nested_laplace" else "reparameterisation"
        yield Block(
            variables=block.variables,
            size=size(block.variables),
            route=block.route,
            exact=False,
            method=f"{role}, {block.geometry.method}",
            cost=Cost(seconds=block.geometry.seconds, bytes=8 * block.geometry.elements),
        )
    if part.stepped:
        names = tuple(node.name for node in part.stepped.nodes)
        cost = Cost(seconds=part.target.seconds, bytes=8 * part.target.elements)
        yield Block(
            variables=names,
            size=size(names),
            route=SAMPLED,
            exact=False,
            method=part.stepped.method,
            cost=cost,
        )
    if names := part.coordinates.names:
        yield Block(
            variables=names,
            size=size(names),
            route=SAMPLED,
            exact=False,
            method=_sampler_name(part),
            cost=Cost(seconds=part.rest.seconds, bytes=8 * part.rest.elements),
        )

"""Circular convolutions of a latent field, proved from the program and set apart as variables."""

from dataclasses import dataclass, replace

import numpy as np

from bayesplan_backends.expressions import Expr, Op, constant, operations, rewrite, symbol

from .coordinates import Chart

MIN_SIZE = 128
"""A smaller field is as quick to solve densely."""


@dataclass(frozen=True)
class Filters:
    field: Expr
    extended: Chart
    """The block followed by one more variable for each filtered copy of the field."""
    responses: tuple[Expr, ...]
    """Each filter's response to a unit impulse."""


def _domain(op: Op, field: Expr, block: frozenset[str], domains: dict[Expr, str]) -> str | None:
    """ "space" or "frequency", if the result still commutes with circular shifts of the field."""
    inside = [arg for arg in op.args if arg.symbols & block]
    if len({domains.get(arg) for arg in inside}) != 1 or (domain := domains.get(inside[0])) is None:
        return None
    if op.name == "fft":
        forward = op.params["fft_type"].name in ("FFT", "RFFT")
        fits = tuple(op.params["fft_lengths"]) == field.shape and forward == (domain == "space")
        return ("frequency" if forward else "space") if fits else None
    if op.shape != inside[0].shape:
        return None
    if op.name in ("mul", "div") and len(inside) == 1:
        uniform = all(arg.size == 1 for arg in op.args if arg is not inside[0])
        return domain if uniform or domain == "frequency" else None
    if op.name in ("add", "sub", "neg", "convert_element_type") and len(inside) == len(op.args):
        return domain
    return domain if op.name in ("real", "imag") and domain == "space" else None


def find_filters(chart: Chart) -> Filters | None:
    field = max(chart.free.values(), key=lambda each: each.size)
    if field.size < MIN_SIZE:
        return None
    block = frozenset().union(*(each.symbols for each in chart.free.values()))
    domains, outputs = {field: "space"}, []
    densities = [term.log_density for term in chart.terms]
    for op in operations(densities, lambda expr: not expr.symbols & field.symbols):
        if domain := _domain(op, field, block, domains):
            domains[op.outputs[0]] = domain
            if op.outputs[0].dtype == float and op.args[0].dtype == complex:
                outputs.append(op.outputs[0])
    copies = {output: symbol(f"\0filtered {k}", field.shape) for k, output in enumerate(outputs)}
    extended = chart.rewritten(copies)
    read = frozenset().union(*(term.symbols for term in extended.terms))
    if not (copies := {output: copy for output, copy in copies.items() if copy.name in read}):
        return None
    impulse = constant(np.eye(1, field.size).reshape(field.shape))
    free = chart.free | {copy.name: copy for copy in copies.values()}
    return Filters(
        field, replace(extended, free=free), tuple(rewrite(list(copies), {field: impulse}))
    )

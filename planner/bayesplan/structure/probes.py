"""The second witness: numerical probes, which can veto a proof but never replace one."""

from collections.abc import Sequence

import numpy as np

from bayesplan_backends.arrays import compact
from bayesplan_backends.expressions import Expr, Program, rewrite, symbol, value_of, widest
from bayesplan_backends.threads import slices

from ..graph import Graph, Values
from .certificate import Certificate
from .degree import Degrees

SCALES = np.array([0.0, 100.0, -3.0, 0.1])
TOLERANCE = 1e-9


def departure(outputs: Sequence[Expr], block: Sequence[Expr], points: Values) -> float:
    """How far the outputs are from affine in the block, relative to their size.

    Along a random line through each point of the other latents, three scales must share one slope.
    """
    program, rng, worst = Program(list(outputs)), np.random.default_rng(0), 0.0
    # A residual is rounded at the size of the data that was subtracted to make it.
    data = [[value_of(a) for a in (e.op.args if e.op else ()) if a.is_constant] for e in outputs]
    floors = [sum(np.abs(compact(each)).max(initial=0) for each in arrays) for arrays in data]
    batch = len(SCALES) if widest(outputs) < 2**16 else 1
    for k in range(len(next(iter(points.values())))):
        point = {name: values[k : k + 1] for name, values in points.items()}
        line = {x.name: np.multiply.outer(SCALES, rng.standard_normal(x.shape)) for x in block}
        runs = [
            program(point | {name: x[part] for name, x in line.items()}, batch)
            for part in slices(len(SCALES), batch)
        ]
        for parts, floor in zip(zip(*runs), floors):
            origin, far, *near = (row for part in parts for row in part)
            slope = (far - origin) / SCALES[1]
            size = floor + np.abs(origin).max(initial=0)
            for scale, value in zip(SCALES[2:], near):
                gap = np.abs(value - origin - scale * slope).max(initial=0)
                if gap != 0:
                    relative = gap / (size + np.abs(value).max() + abs(scale) * np.abs(slope).max())
                    worst = max(worst, np.nan_to_num(relative, nan=1.0))
    return float(worst)


def judge_claims(graph: Graph, points: Values) -> tuple[Certificate, ...]:
    """Each `linear_in` declaration, checked like any other claim."""
    certificates = []
    for node in graph.nodes.values():
        for parent in node.linear_in:
            if graph[parent].value.is_constant:
                continue
            variable = symbol("\0claimed", graph[parent].shape, graph[parent].value.dtype)
            value = rewrite(node.value, {graph[parent].value: variable})
            degree = Degrees.of_blocks([variable.symbols])
            proved, measured = degree(value)[0] <= 1, departure([value], [variable], points)
            certificates.append(
                Certificate(
                    claim=f"the declaration that {node.name} is linear in {parent}",
                    variables=(parent,),
                    nodes=(node.name,),
                    holds=bool(proved and measured <= TOLERANCE),
                    proof="by its jaxpr"
                    if proved
                    else f"it passes through `{degree.culprit(value)}`",
                    departure=measured,
                )
            )
    return tuple(certificates)

"""Where a node's value comes from: its parents, the inputs it reads, the labels it inherits."""

from collections.abc import Iterable, Mapping

from bayesplan_backends.expressions import Expr, operations

from .data import Input, inputs_behind
from .nodes import Codings, Labels, Node


def expressions_of(node: Node) -> list[Expr]:
    return [node.value] if node.log_density is None else [node.log_density]


def _sources(outputs: list[Expr], stops: Iterable[Expr] = ()) -> list[Expr]:
    stops = set(stops)
    ops = operations(outputs, stops.__contains__)
    read = dict.fromkeys([*outputs, *(arg for op in ops for arg in op.args)])
    return [expr for expr in read if expr.op is None or expr in stops]


def inputs_of(expr: Expr, inputs: dict[str, Input]) -> list[str]:
    return inputs_behind((each.cached for each in _sources([expr])), inputs)


def parents_of(
    nodes: Mapping[str, Node], inputs: dict[str, Input]
) -> dict[str, tuple[list[str], list[str]]]:
    """The nodes and the inputs that each node reads directly."""
    calculated: dict[Expr, str] = {}
    parents = {}
    for name, node in nodes.items():
        sources = _sources(expressions_of(node), calculated)
        named = [calculated.get(expr, expr.name) for expr in sources]
        read = inputs_behind((e.cached for e in sources if e not in calculated), inputs)
        parents[name] = [each for each in named if each and each != name], read
        if node.kind == "det" and node.value.op is not None:
            calculated.setdefault(node.value, name)
    return parents


def labels_of(nodes: Mapping[str, Node], inputs: dict[str, Input]) -> tuple[Labels, Codings]:
    """A latent indexed by a categorical, or multiplied by a table, takes over its labels."""
    labelled = {name: each for name, each in inputs.items() if each.labels}
    labels: dict[str, dict[int, tuple[str, ...]]] = {}
    codings: dict[str, dict[str, tuple[str, ...]]] = {}
    outputs = [expr for node in nodes.values() for expr in expressions_of(node)]
    for op in operations(outputs) if labelled else ():
        if op.name not in ("gather", "dot_general"):
            continue
        for source in (n for a in op.args if a.is_constant for n in inputs_of(a, labelled)):
            names, codes = labelled[source].labels, labelled[source].value
            used = names[: codes.max(initial=0) + 1] if codes.ndim == 1 else names
            for latent in sorted(op.symbols):
                shape = nodes[latent].shape
                if max(shape, default=0) >= len(used):
                    codings.setdefault(latent, {})[source] = names
                for each in (names, used):
                    if shape.count(len(each)) == 1:
                        labels.setdefault(latent, {}).setdefault(shape.index(len(each)), each)
    return labels, codings

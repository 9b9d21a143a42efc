"""Many batches compressed one by one, and added up."""

import gc
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

from bayesplan_backends.executors import spread
from bayesplan_backends.threads import serial_blas

from ..errors import Interrupted, ModelError
from ..graph import Graph
from ..graph.assembly import traced
from ..graph.fingerprint import fingerprints
from ..graph.retracing import refitted_source, unchanged_source
from ..graph.source import Source
from ..planning import Refusal, Refused
from ..tasks.task import check_names
from .compressing import term_of
from .information import Information

MAX_KEPT = 5000


class _Batch(NamedTuple):
    term: Information
    prints: dict[str, tuple[str, str]]
    """Of each observed node, if there are several."""
    notes: tuple[str, ...]


def _compressed(graph: Graph | Source, keep: Sequence[str]) -> _Batch:
    graph = graph if isinstance(graph, Graph) else traced(graph)
    observed = graph.names("observed")
    prints = {k: fingerprints(Graph({k: graph[k]})) for k in observed if len(observed) > 1}
    with serial_blas():
        batch = _Batch(term_of(graph, keep), prints, graph.notes)
    if graph.size(observed) > 10_000:  # expressions form cycles, which would hold its data
        del graph
        gc.collect()
    return batch


def _terms(batches: Iterable[_Batch]) -> Iterator[Information]:
    last: dict[str, tuple[str, str]] = {}
    for term, prints, notes in batches:
        for note in notes:  # no plan will show them
            warnings.warn(note, stacklevel=3)
        if prints != last and (same := [k for k in prints if prints[k] == last.get(k)]):
            raise Refused(
                "not_compressible",
                [f"{same[0]!r} is the same in two batches, so it would count twice."],
                "Move it to the later model, or give each batch its own.",
            )
        last = prints
        yield term


def compress(
    graph: Graph,
    keep: Sequence[str],
    batches: Iterable[Mapping[str, Any]] | None = None,
    *,
    executor: Executor | None = None,
) -> Information | Refusal:
    """What the graph's data say about the latents `keep`; the others are integrated out.

    With `batches`, each is new data for the graph, as in `plan.run(data=...)`, and their terms are
    added up. The graph's own data then only show the way, and do not count.
    """
    if not isinstance(graph, Graph) or isinstance(batches, Mapping):
        raise TypeError("compress takes a graph, and perhaps a list or a generator of dicts.")
    keep = (keep,) if isinstance(keep, str) else tuple(dict.fromkeys(keep))
    check_names(graph, "keep", keep, "latent")
    if (size := graph.size(keep)) > MAX_KEPT:
        grounds = (f"A term on {size:,} elements is dense; the limit is {MAX_KEPT:,}.",)
        return Refusal(premise="too_large", grounds=grounds, remedies=("Keep fewer latents.",))
    sources: Iterable[Graph | Source] = [graph]
    if batches is not None:
        unchanged_source(graph)
        sources = (refitted_source(graph, data, same_labels=True) for data in batches)
    total: Information | None = None
    try:
        for term in _terms(spread(executor, (partial(_compressed, s, keep) for s in sources), 16)):
            if grown := [name for name, shape in term.shapes if shape != graph[name].shape]:
                cure = "Trace the model on data that list all its categories."
                raise ModelError(f"a batch gives it another shape than the graph. {cure}", grown[0])
            total = term + (total or 0)
    except Refused as refused:
        return refused.refusal
    except ModelError as error:
        error.add_note(f"{total.batches if total else 0:,} batches had been added before this.")
        raise
    except KeyboardInterrupt:
        raise Interrupted(lambda: total) from None
    if total is None:
        raise ValueError("`batches` is empty. A generator can only be gone through once.")
    return total

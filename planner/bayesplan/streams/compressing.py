"""A batch's likelihood as an information term, with its own latents integrated out."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayesplan_backends.threads import slices

from ..graph import Density, Graph, Values
from ..graph.density import fitting_terms
from ..graph.laws import reads
from ..graph.priors import unnormalised
from ..planning import Refused
from ..planning.points import sound_points
from ..routes import Problem
from ..routes.gaussian.block import largest_block
from ..routes.gaussian.common_scale import scaling_powers
from ..routes.gaussian.coordinates import block_chart
from ..routes.gaussian.elimination import LOG_2PI
from ..routes.gaussian.layout import Layout
from ..routes.gaussian.residuals import whitened_rows
from .information import Information, stacked_root

_SIGNS = (-0.5, -1.0, 1.0)
"""A scale may be an sd, a variance or a precision."""


def _refused(*grounds: str) -> Refused:
    return Refused(
        "not_compressible",
        grounds,
        "A batch must be Gaussian in the kept latents and its own, with known variances or one"
        " kept scale that multiplies them all. The kept latents' priors are left out, so declare"
        " a bounded coefficient as normal here.",
    )


def _batch_problem(graph: Graph, keep: Sequence[str]) -> Problem:
    """Without the priors of the kept latents, and of those that only such priors read."""
    above = set(keep)
    for name in reversed(graph.latents):
        above |= reads(graph[name].law) if name in above else set()
    terms = tuple(term for term in fitting_terms(graph) if term.node not in above)
    if shared := graph.ordered(set().union(*(t.symbols for t in terms)) & above - set(keep)):
        raise _refused(f"{shared[0]!r} is in the prior of a kept latent, so it must be kept too.")
    latents = tuple(name for name in graph.latents if name in keep or name not in above)
    if flaws := list(unnormalised(graph, set(latents) - above, graph.names("factor"))):
        raise _refused(*flaws)
    if priors := [k for k in graph.names("factor") if graph[k].density.symbols <= above]:
        raise _refused(
            f"The factor {priors[0]!r} may be a prior, which every batch would count again. Put it"
            " in the later model, or write it as an observed node."
        )
    return Problem(graph, latents, terms, sound_points(graph, terms))


def _layout(problem: Problem, keep: Sequence[str]) -> tuple[Layout, str | None]:
    """The Gaussian block, and the one latent that may be left outside it."""
    graph, (chart, reasons) = problem.graph, largest_block(problem)
    others = [name for name in problem.latents if not (chart and name in chart.free)]
    if (
        len(others) > 1
        or any(name not in keep or graph[name].shape for name in others)
        or not chart
    ):
        raise _refused(
            *(f"{name}: {reasons[name]}. If it is the noise scale, keep it." for name in others[:8])
        )
    chart = block_chart(problem, list(chart.free), whiten=False)
    if bent := [k for k in keep if k in chart.free and chart.natural[k] is not chart.free[k]]:
        raise _refused(f"{bent[0]!r} is constrained.")
    return Layout(chart), others[0] if others else None


def _projected(own: sparse.csc_array, kept: sparse.csc_array) -> tuple[np.ndarray, float]:
    """A square root of what is left of the kept columns beside the batch's own, and the log
    determinant of the latter's precision."""
    weights, logdet = np.zeros((own.shape[1], kept.shape[1])), 0.0
    if own.shape[1]:
        factor = splu(sparse.csc_array(own.T @ own), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0)
        weights = factor.solve((own.T @ kept).toarray())
        logdet = float(np.log(np.abs(factor.U.diagonal())).sum())
    root, by_row = np.zeros((0, kept.shape[1])), (kept.tocsr(), own.tocsr())
    for rows in slices(kept.shape[0], max(2**18 // kept.shape[1], 4 * kept.shape[1])):
        left = by_row[0][rows].toarray() - by_row[1][rows] @ weights
        root = stacked_root(root, left)
    return root, logdet


def term_of(graph: Graph, keep: Sequence[str]) -> Information:
    problem = _batch_problem(graph, keep)
    layout, scale = _layout(problem, keep)
    starts = dict(zip(layout.chart.free, layout.quadratic.starts))
    kept = np.concatenate(
        [np.zeros(0, int)]
        + [starts[k] + np.arange(graph[k].value.size) for k in keep if k != scale]
    )
    own = np.setdiff1d(np.arange(layout.size), kept)
    sign, powers = 1.0, np.zeros(layout.size)
    if scale:
        trials = ((each, scaling_powers(layout, graph[scale], each)) for each in _SIGNS)
        if not (
            found := next(((s, d) for s, d in trials if d is not None and not d[kept].any()), None)
        ):
            raise _refused(f"{scale!r} does not multiply every variance of the batch alike.")
        sign, powers = found

    def at(precision: float) -> Values:
        return {scale: np.full(1, precision**sign)} if scale else {}

    beside = Density(
        term for term in problem.terms if term not in problem.touching(layout.chart.free)
    )
    rows = whitened_rows(layout, {name: value[0] for name, value in at(1.0).items()})
    if rows is None or not len(kept) or any(term.symbols for term in beside.terms):
        raise _refused("Its log density is not a sum of squares in the kept latents.")
    constant = layout.outside(at(1.0), 1)[0]
    gain = layout.outside(at(math.e), 1)[0] - constant

    # The proof is held against the untouched model, at another scale than the one it was formed at.
    x, precision = np.random.default_rng(0).standard_normal(layout.size), 0.37 if scale else 1.0
    values, log_jacobian = layout.natural(at(precision), x[:, None])
    true = Density(problem.touching(layout.chart.free))(at(precision) | values, 1) + log_jacobian
    energy = precision * ((rows @ np.append(precision**powers * x, 1.0)) ** 2).sum() / 2
    if not np.isclose(true[0], constant + gain * np.log(precision) - energy, rtol=1e-9, atol=1e-7):
        raise _refused("Its log density is not a sum of squares in the kept latents.")

    root, logdet = _projected(rows[:, own], rows[:, np.append(kept, layout.size)])
    return Information(
        tuple((name, graph[name].shape) for name in keep),
        scale,
        1 / sign,
        float(gain - (0.5 + powers[own]).sum()) if scale else 0.0,
        float(constant + beside({}, 1)[0] + (len(own) * LOG_2PI - logdet) / 2),
        1,
        {name: graph.codings[name] for name in keep if name in graph.codings},
        root,
    )

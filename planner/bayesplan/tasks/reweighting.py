"""A posterior under other priors, by Pareto-smoothed importance weights and no new fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesplan_backends.expressions import Expr, Program, stage
from bayesplan_backends.samplers.independence import MAX_PARETO_K, Weights, smoothed
from bayesplan_backends.samplers.target import finite_or_lowest

from ..graph import Graph
from ..graph.density import fitting_terms
from ..graph.fingerprint import fingerprints, observations_fingerprint
from ..graph.laws import in_support
from ..graph.outline import outlines
from ..graph.retracing import with_priors
from ..graph.scatter import scatter
from ..planning import Refusal, Refused
from .draws import calculated
from .posterior import derived
from .result import Result
from .task import check_names, need_posterior

MIN_EFFECTIVE = 100
_REFIT = "Fit the model under the new prior."


def _log_joint(graph: Graph) -> Expr:
    def total(densities: list[Any], conditions: list[Any]) -> Any:
        holds = jnp.stack([each.all() for each in conditions]).all()
        return jnp.where(holds, sum(each.sum() for each in densities), -jnp.inf)

    terms = fitting_terms(graph)
    conditions = [
        *(g for t in terms for g in t.guards),
        *(in_support(graph[k].law, graph[k].value) for k in graph.latents),
    ]
    return stage(total, [term.log_density for term in terms], conditions)


def _compatible(old: Graph, new: Graph) -> None:
    shapes = ({name: graph[name].shape for name in graph.latents} for graph in (old, new))
    if next(shapes) != next(shapes) or len({*map(observations_fingerprint, (old, new))}) > 1:
        raise Refused("wrong_posterior", ["The new model has other latents or other data."], _REFIT)
    # Weights cannot put mass where there are no draws, and Pareto k would not notice.
    spreads = np.repeat([1.0, 4.0, 15.0], 16)
    with np.errstate(all="ignore"):
        values = scatter(new, new.latents, spreads, np.random.default_rng(0))
    for name in old.latents:
        inside = [in_support(each[name].law, each[name].value) for each in (old, new)]
        before, after = (Program(each)(values, len(spreads)) for each in inside)
        if (after & ~before).any():
            grounds = [f"The new prior allows values of {name!r} that the old one ruled out."]
            raise Refused("unreliable_weights", grounds, _REFIT)


def _reweighted(result: Result, new: Graph, seed: int) -> Result:
    old = result.model
    need_posterior(result, old)
    _compatible(old, new)
    draws = {name: result.draws[name] for name in old.latents}
    ratios = calculated(_log_joint(new), draws) - calculated(_log_joint(old), draws)
    logs = finite_or_lowest(ratios.ravel())
    weights = Weights.of(logs)
    effective, k = weights.efficiency * len(logs), weights.tail_index
    if k > MAX_PARETO_K or effective < MIN_EFFECTIVE:
        grounds = [
            f"The weights have Pareto k {k:.2f} (limit {MAX_PARETO_K}) and count as"
            f" {effective:,.0f} draws (needed {MIN_EFFECTIVE})."
        ]
        raise Refused("unreliable_weights", grounds, _REFIT)
    # Systematic resampling keeps copies side by side, so the summary's ESS counts them as one.
    marks = (np.random.default_rng(seed).random() + np.arange(len(logs))) / len(logs)
    chosen = np.searchsorted(np.cumsum(np.exp(smoothed(logs)[0])), marks).clip(max=len(logs) - 1)
    where = np.unravel_index(chosen.reshape(ratios.shape), ratios.shape)
    model, data = fingerprints(new)
    note = f"Reweighted to another prior: Pareto k {k:.2f}, worth {effective:,.0f} draws."
    changes: dict[str, Any] = {
        "model_fingerprint": model,
        "data_fingerprint": data,
        "accuracy": "approximate",
    }
    changes |= {"pareto_k": max(k, result.record.pareto_k or k), "backend": "importance weights"}
    return replace(
        result,
        plan=result.plan.model_copy(update={"nodes": outlines(new)}),
        record=result.record.model_copy(update=changes),
        warnings=(note, *result.warnings),
        graph=new,
        sample_stats={},
        approximations=(),
        checks={},
        **derived(new, {name: values[where] for name, values in draws.items()}),
    )


def reweight(
    result: Result, prior: Graph | Mapping[str, dist.Distribution], *, seed: int = 0
) -> Result | Refusal:
    """`prior` is the model with other priors, or new distributions for some latents by name."""
    if not isinstance(prior, Graph):
        check_names(result.model, "prior", prior, "latent")
        prior = with_priors(result.model, prior)
    try:
        return _reweighted(result, prior, seed)
    except Refused as refused:
        return refused.refusal

"""Whether data drawn from the model look like the real ones."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bayesplan_backends.expressions import Expr, value_of
from bayesplan_backends.threads import slices

from ..distributions.censoring import Censored
from ..errors import ModelError
from ..graph import Node
from ..graph.laws import reads, unwrapped
from ..graph.missing import counted
from ..tasks import PredictiveTask, Result, SimulationTask
from ..tasks.simulating.identity import is_continued, resized
from .finding import Finding, NotApplicable, Subject

Statistic = Callable[[np.ndarray], np.ndarray]
_SPREAD: dict[str, Statistic] = {"mean": lambda y: y.mean(-1), "sd": lambda y: y.std(-1)}
_SHAPE: dict[str, Statistic] = {
    "minimum": lambda y: y.min(-1),
    "maximum": lambda y: y.max(-1),
    "share of zeros": lambda y: (y == 0).mean(-1),
}
LEVEL = 0.002
"""A statistic fails if replicates are as extreme, on its side, less often than this."""


def _is_censored_in_hindsight(node: Node, data: np.ndarray) -> bool:
    """Bounds that only the censored rows have would leave the others' replicates uncensored."""
    law = unwrapped(node.law)
    bounds = [b for b in (law.low, law.high) if b is not None] if isinstance(law, Censored) else []
    fixed = (value_of(b) if isinstance(b, Expr) else b for b in bounds if not reads([b]))
    return any(
        np.isinf(b).any() and np.isfinite(b).any() and (np.isinf(b) | (b == data)).all()
        for b in fixed
    )


def _tails(
    subject: Subject, simulated: Result, statistics: Mapping[str, Statistic]
) -> Iterator[tuple[float, str]]:
    for name, data in subject.result.observed.items():
        node = subject.graph[name]
        if not (seen := counted(node)).any() or _is_censored_in_hindsight(node, data):
            continue
        replicates = simulated.draws[name].reshape(-1, *data.shape)
        pieces = slices(len(replicates), max(2**20 // data.size, 1))
        for label, statistic in statistics.items():
            actual = statistic(data[seen].real + 0.0)
            with np.errstate(all="ignore"):
                drawn = np.concatenate(
                    [statistic(replicates[k][:, seen].real + 0.0) for k in pieces]
                )
            tail = min(np.mean(~(drawn < actual)), np.mean(~(drawn > actual)))
            low, high = np.quantile(np.nan_to_num(drawn), [0.01, 0.99], method="nearest")
            yield (
                float(tail),
                (
                    f"The {label} of {name} is {actual:.3g}; 98% of replicates give {low:.3g} to"
                    f" {high:.3g} (tail {tail:.3f})."
                ),
            )


def _compared(subject: Subject, simulated: Result, statistics: Mapping[str, Statistic]) -> Finding:
    if not (tails := sorted(_tails(subject, simulated, statistics))):
        raise NotApplicable(
            "There are no observations, or none whose censoring is known in advance."
        )
    failed = [sentence for tail, sentence in tails if tail < LEVEL / len(subject.result.observed)]
    most = [f"Of {len(tails)} statistics, the most extreme: {tails[0][1]}"]
    return Finding(not failed, failed[:4] or most, {"smallest_tail": tails[0][0]})


def _draws(subject: Subject, *kinds: str) -> int:
    size = sum(node.size for node in subject.result.nodes.values() if node.kind in kinds)
    if subject.shape[0] * subject.shape[1] < 200:
        raise NotApplicable("It needs at least 200 draws.")
    return subject.affordable(size, 500, 2000)


def prior_predictive(subject: Subject) -> Finding:
    task = SimulationTask(chains=subject.shape[0], draws=_draws(subject, "latent", "observed"))
    try:
        return _compared(subject, subject.ran(task), _SPREAD)
    except ModelError as error:
        raise NotApplicable(str(error)) from error


def posterior_predictive(subject: Subject) -> Finding:
    task = PredictiveTask(posterior=subject.result, draws=_draws(subject, "observed"))
    return _compared(subject, subject.ran(task), _SPREAD | _SHAPE)


def held_out(subject: Subject) -> Finding:
    if subject.held_out is None:
        raise NotApplicable("No data were given as `held_out`.")
    predicted = subject.ran(PredictiveTask(posterior=subject.result, data=subject.held_out))
    rng, ranks, scores = np.random.default_rng(subject.seed), [], []
    for name, data in predicted.observed.items():
        fitted = subject.result.observed.get(name, np.zeros(0))
        is_new = np.isfinite(data)
        if fitted.ndim == data.ndim and is_continued(fitted, data):  # rows that the fit has seen
            is_new &= ~resized(counted(subject.graph[name])[None, None], data.shape)[0][0, 0]
        draws, actual = predicted.draws[name][:, :, is_new].real, data[is_new].real
        below, tied = ((each(draws, actual)).mean(axis=(0, 1)) for each in (np.less, np.equal))
        ranks.append(below + rng.random(len(actual)) * tied)
        logs = predicted.log_likelihood[name]
        logs = logs[:, :, is_new.reshape(*logs.shape[2:], -1).all(axis=-1)]
        scores.append(logsumexp(logs, axis=(0, 1)) - np.log(np.prod(logs.shape[:2])))
    if not sum(map(len, ranks)):
        raise NotApplicable("`held_out` gives no observation that the fit has not seen.")
    rank, score = np.concatenate(ranks), np.concatenate(scores)
    inside = int((np.abs(rank - 0.5) <= 0.45).sum())
    # The rows share the posterior's error, so coverage is allowed to stray by five points.
    tail = min(
        stats.binom.cdf(inside, len(rank), 0.85), stats.binom.sf(inside - 1, len(rank), 0.95)
    )
    figures = {"elpd": score.sum(), "standard_error": score.std() * np.sqrt(len(score))}
    sentence = (
        f"90% intervals hold {inside:,} of {len(rank):,} new values; their log predictive density"
        " is {elpd:.1f} +- {standard_error:.1f}.".format(**figures)
    )
    return Finding(tail >= LEVEL, [sentence], figures | {"coverage": inside / len(rank)})

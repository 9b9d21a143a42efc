"""Leave-one-out predictive densities, by Pareto-smoothed importance sampling."""

from typing import NamedTuple

import numpy as np

from bayesplan_backends.samplers.independence import MAX_PARETO_K, smoothed
from bayesplan_backends.threads import slices

from ..graph.data import first_places
from ..graph.fingerprint import in_name_order
from ..planning.table import listed
from ..tasks.draws import evenly
from ..tasks.pointwise import Pointwise
from .finding import Finding, NotApplicable, Subject


class Loo(NamedTuple):
    """An array holds one value for each row of each observed node, masked rows aside."""

    elpd: np.ndarray
    pareto_k: np.ndarray
    fitted: np.ndarray
    """The same density with the row left in."""
    sentences: list[str]

    @property
    def standard_error(self) -> float:
        return float(self.elpd.std() * np.sqrt(len(self.elpd)))


def _rows(logs: np.ndarray) -> np.ndarray:
    """From (row, draw) log densities: each row's elpd, Pareto k and fitted density."""
    top, low = logs.max(axis=1), logs.min(axis=1)
    shares, inverses = np.exp(logs - top[:, None]), np.exp(low[:, None] - logs).mean(axis=1)
    elpd, k = low - np.log(inverses), np.zeros(len(logs))
    # Weights that all stay near their mean have no tail to smooth, nor for k to describe.
    for row in np.flatnonzero(~(inverses > 1 / 2)):
        weights, k[row] = smoothed(-logs[row])
        elpd[row] = np.log(np.exp(weights) @ shares[row]) + top[row]
    return np.column_stack(
        [elpd, np.where(inverses > 1 / 3, 0, k), np.log(shares.mean(axis=1)) + top]
    )


def _log_likelihood(subject: Subject, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    if subject.result.graph is None and name in subject.result.log_likelihood:
        return subject.result.log_likelihood[name], ()
    pointwise, draws = Pointwise(subject.graph, subject.graph[name]), subject.shape[1]
    count = subject.affordable(pointwise.rows.size, 1000)
    rows = evenly(count, draws)
    return pointwise({k: x[:, rows] for k, x in subject.latents.items()}), pointwise.integrated


def leave_one_out(subject: Subject) -> Loo:
    tables, sentences = [], []
    if np.prod(subject.shape) < 100:
        raise NotApplicable("It needs at least 100 draws.")
    for name in in_name_order(k for k, n in subject.result.nodes.items() if n.kind == "observed"):
        logs, integrated = _log_likelihood(subject, name)
        flat, seen = logs.reshape(np.prod(logs.shape[:2]), -1), ~np.isnan(logs[0, 0])
        columns = np.flatnonzero(seen)
        pieces = (flat[:, columns[rows]].T for rows in slices(len(columns), 64))
        with np.errstate(all="ignore"):
            tables.append(np.vstack([np.zeros((0, 3)), *map(_rows, pieces)]))
        if integrated:
            sentences.append(
                f"A row of {name} is left out with its own {listed(integrated)}, which is"
                " integrated out."
            )
        unreliable = np.zeros(seen.shape, bool)
        unreliable[seen] = ~(tables[-1][:, 1] <= MAX_PARETO_K)
        if unreliable.any():
            sentences.append(
                f"Pareto k is above {MAX_PARETO_K} for {name} at {first_places(unreliable)}."
            )
    if sum(map(len, tables)) < 2:
        raise NotApplicable("There are not two observations, so none can be left out.")
    elpd, pareto_k, fitted = np.vstack(tables).T
    return Loo(elpd, pareto_k, fitted, sentences)


def loo(subject: Subject) -> Finding:
    found = leave_one_out(subject)
    figures = {
        "elpd": found.elpd.sum(),
        "standard_error": found.standard_error,
        "p_loo": (found.fitted - found.elpd).sum(),
        "pareto_k": found.pareto_k.max(),
    }
    sentence = (
        f"Leaving out each of {len(found.elpd):,} rows: "
        "elpd {elpd:.1f} +- {standard_error:.1f}, {p_loo:.1f} effective parameters, largest Pareto"
        " k {pareto_k:.2f}.".format(**figures)
    )
    return Finding(bool(figures["pareto_k"] <= MAX_PARETO_K), [sentence, *found.sentences], figures)

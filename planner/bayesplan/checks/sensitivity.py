"""How far the posterior moves when the prior, or the likelihood, is raised to a power."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import softmax

from ..tasks.draws import total_density
from .finding import Finding, NotApplicable, Subject
from .parameters import parameters

LIMIT = 0.05
"""Kallioinen, Paananen, Buerkner and Vehtari's (2023), on the cumulative Jensen-Shannon scale."""
_POWERS = (0.99, 1 / 0.99)
_EACH = 50
"""The elements of each parameter that are looked at."""


def _sensitivity(draws: np.ndarray, logs: np.ndarray) -> float:
    lower, upper = (softmax((power - 1) * logs, axis=None) for power in _POWERS)
    standard = (draws - draws.mean()) / draws.std()
    with np.errstate(all="ignore"):
        found = array_stats.power_scale_sense(standard, lower, upper, *_POWERS)
    return float(np.nan_to_num(found))


def prior_sensitivity(subject: Subject) -> Finding:
    graph, names = subject.graph, parameters(subject.graph)
    if not names or np.prod(subject.shape) < 200:
        raise NotApplicable("It needs a continuous parameter and at least 200 draws.")
    prior = total_density([graph[name] for name in names], subject.latents)
    elements = {
        label: draws
        for name in names
        for label, draws in zip(
            subject.result.nodes[name].elements()[:_EACH],
            np.moveaxis(subject.latents[name].reshape(*subject.shape, -1), 2, 0),
        )
        if np.ptp(draws)
    }
    found = {label: _sensitivity(draws, prior) for label, draws in elements.items()}
    worst = sorted(found, key=found.__getitem__, reverse=True)[:4]
    figures = {"sensitivity": found[worst[0]]}
    if not (flagged := [label for label in worst if found[label] > LIMIT]):
        sentence = f"The prior matters most for {worst[0]}: {found[worst[0]]:.3f} (limit {LIMIT})."
        return Finding(True, [sentence], figures)
    likelihood, sentences = (
        total_density([graph[k] for k in graph.names("observed", "factor")], subject.latents),
        [],
    )
    for label in flagged:
        own = _sensitivity(elements[label], likelihood)
        reading = "they conflict" if own > LIMIT else "the data say little"
        sentences.append(
            f"{label} moves with the prior ({found[label]:.2f}) and the likelihood ({own:.2f}):"
            f" {reading}."
        )
    return Finding(False, sentences, figures)

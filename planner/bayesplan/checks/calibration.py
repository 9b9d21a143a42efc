"""Simulation-based calibration: fit data from the prior, and rank the truth among the draws."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
from rich.console import Group, RenderableType
from scipy import stats

from bayesplan_backends.executors import spread

from ..errors import ConvergenceError, ModelError
from ..graph import Graph, Values
from ..graph.assembly import traced
from ..graph.retracing import observations, observing
from ..graph.source import Source
from ..planning import Refusal, Strategy
from ..planning.table import Shown, grid, plain
from ..tasks import PosteriorTask, SimulationTask, compile
from ..tasks.draws import total_density

LEVEL = 0.01
"""The chance that correct inference fails, over all the quantities together."""
LIKELIHOOD = "log likelihood"
_EACH = 3
"""How many elements of each latent are ranked, spread from its first to its last."""


def _quantities(
    graph: Graph, labels: Mapping[str, list[str]], draws: Values
) -> dict[str, np.ndarray]:
    found = {}
    for name, values in draws.items():
        flat = values.real.reshape(*values.shape[:2], -1)
        for k in np.unique(
            np.linspace(0, flat.shape[2] - 1, min(_EACH, flat.shape[2])).astype(int)
        ):
            found[labels[name][k]] = flat[..., k]
    observed = [graph[name] for name in graph.names("observed")]
    return found | {LIKELIHOOD: total_density(observed, draws)}


def _replicate(
    source: Source, truth: Values, task: PosteriorTask, strategy: Strategy, seed: int
) -> dict[str, float] | str:
    """Each quantity's rank as a share, with ties and its own step spread evenly; or what failed."""
    try:
        graph = traced(source)
        result = compile(graph, task, strategy=strategy).run(seed, progress=False)
    except (ConvergenceError, ModelError) as error:
        return str(error)
    if isinstance(result, Refusal):
        return str(result)
    labels = {name: result.nodes[name].elements() for name in truth}
    drawn = _quantities(graph, labels, {name: result.draws[name] for name in truth})
    true = _quantities(graph, labels, {name: value[None, None] for name, value in truth.items()})
    rng, ranks = np.random.default_rng(seed), {}
    for label, values in drawn.items():
        below, tied = (each(values, true[label]).sum() for each in (np.less, np.equal))
        ranks[label] = (below + rng.random() * (tied + 1)) / (values.size + 1)
    return ranks


def _p_value(ranks: np.ndarray) -> float:
    """Uniform ranks have standard normal scores. Bias, a wrong width and any shape are tested."""
    scores, count = stats.norm.ppf(ranks), len(ranks)
    width = stats.chi2.cdf(scores @ scores, count)
    shift = 2 * stats.norm.sf(abs(scores.sum()) / np.sqrt(count))
    return min(3 * min(shift, 2 * width, 2 * (1 - width), stats.kstest(ranks, "uniform").pvalue), 1)


@dataclass(frozen=True, repr=False)
class Calibration(Shown):
    """True if the ranks look uniform and nearly every fit succeeded."""

    ranks: dict[str, np.ndarray]
    """For each quantity and replicate, the share of the draws that lie below the truth."""
    p_values: dict[str, float]
    failures: tuple[str, ...]
    """Why each replicate that could not be fitted was not."""

    @property
    def miscalibrated(self) -> tuple[str, ...]:
        return tuple(k for k, p in self.p_values.items() if p < LEVEL / len(self.p_values))

    @property
    def passed(self) -> bool:
        fitted = len(self.ranks.get(LIKELIHOOD, ()))
        return not self.miscalibrated and len(self.failures) <= 0.05 * fitted

    def __bool__(self) -> bool:
        return self.passed

    def __rich__(self) -> RenderableType:
        table = grid("", "ranks in each fifth", "p", "", right=[2])
        for label in sorted(self.p_values, key=self.p_values.__getitem__)[:12]:
            counts = np.histogram(self.ranks[label], 5, (0, 1))[0]
            cells = " ".join(f"{count:3d}" for count in counts), f"{self.p_values[label]:.2g}"
            table.add_row(plain(label), *cells, "FAILED" * (label in self.miscalibrated))
        fitted = len(self.ranks.get(LIKELIHOOD, ()))
        lines = [
            f"{'Passed' if self else 'FAILED'}: {len(self.ranks)} quantities over {fitted} fits."
        ]
        lines += [
            f"{len(self.failures)} more failed, the first with: {each}"
            for each in self.failures[:1]
        ]
        limits = "A pass does not show that the model suits real data, or rule out a small error."
        return Group(*map(plain, lines), table, plain(limits, "dim"))


def calibrate(
    graph: Graph,
    task: PosteriorTask | None = None,
    *,
    replicates: int = 100,
    strategy: Strategy = "auto",
    seed: int = 0,
    executor: Executor | None = None,
) -> Calibration | Refusal:
    """Whether the inference is right on average over the prior, for this model and design."""
    task = PosteriorTask() if task is None else task
    if not isinstance(task, PosteriorTask) or task.keep or replicates < 10:
        raise ValueError(
            "calibrate takes a PosteriorTask without `keep`, and 10 or more replicates."
        )
    observed = graph.names("observed")
    if not (observed and graph.latents and all(graph[k].value.is_constant for k in observed)):
        grounds = ("Calibration needs latents, and observed nodes whose data can be replaced.",)
        remedies = ("Write the likelihood as a distribution of the data themselves.",)
        return Refusal(premise="cannot_simulate", grounds=grounds, remedies=remedies)
    prior = compile(graph, SimulationTask(chains=1, draws=replicates)).run(seed, progress=False)
    if isinstance(prior, Refusal):
        return prior

    def job(number: int) -> partial[dict[str, float] | str]:
        assert graph.source is not None
        source = graph.source
        for name, actual in observations(graph).items():
            drawn, is_missing = prior.draws[name][0, number], np.isnan(actual)
            source = observing(
                graph,
                source,
                name,
                np.where(is_missing, actual, drawn) if is_missing.any() else drawn,
            )
        truth = {name: prior.draws[name][0, number] for name in graph.latents}
        own = int(np.random.default_rng([abs(seed), number]).integers(2**62))
        return partial(_replicate, source, truth, task, strategy, own)

    outcomes = list(spread(executor, map(job, range(replicates))))
    fitted = [each for each in outcomes if isinstance(each, dict)]
    ranks = {label: np.array([each[label] for each in fitted]) for label in (fitted or [{}])[0]}
    return Calibration(
        ranks,
        {label: _p_value(each) for label, each in ranks.items()},
        tuple(each for each in outcomes if isinstance(each, str)),
    )

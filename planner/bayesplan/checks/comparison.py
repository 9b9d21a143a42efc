"""Fits to the same data side by side: predictive accuracy and Bayes factors."""

from collections.abc import Mapping, Sequence

import numpy as np
from rich.console import Group, RenderableType

from bayesplan_backends.samplers.independence import MAX_PARETO_K

from ..planning import Refusal
from ..planning.table import Rows, grid, plain
from ..tasks import EvidenceTask, Result, compile
from .finding import NotApplicable, Subject
from .loo import Loo, leave_one_out

_PAIRS = {
    "elpd": "elpd_se",
    "difference": "difference_se",
    "log_evidence": "log_evidence_se",
    "log_bayes_factor": "log_bayes_factor_se",
}


class Comparison(Rows[dict[str, float]]):
    """`comparison["name"]["elpd"]`, the best first. Differences are from the first."""

    def __init__(self, rows: dict[str, dict[str, float]], notes: Sequence[str]) -> None:
        super().__init__(rows)
        self.notes = tuple(notes)

    def __rich__(self) -> RenderableType:
        table = grid("", *(each.replace("_", " ") for each in _PAIRS), right=range(1, 5))
        for name, row in self.items():
            cells = (
                "-" if np.isnan(row[value]) else f"{row[value]:.{n}f} +- {row[error]:.{n}f}"
                for (value, error), n in zip(_PAIRS.items(), (1, 1, 2, 2))
            )
            table.add_row(plain(name), *cells)
        return Group(table, *map(plain, self.notes))


def _loo(result: Result, name: str, notes: list[str]) -> Loo | None:
    try:
        if result.kind != "posterior":
            raise NotApplicable("It is not a posterior.")
        found = leave_one_out(Subject(result))
    except NotApplicable as reason:
        notes.append(f"No LOO for {name}: {reason}")
        return None
    if count := int((found.pareto_k > MAX_PARETO_K).sum()):
        notes.append(f"The LOO of {name} is unreliable: Pareto k is above 0.7 at {count} rows.")
    return found


def _evidence(result: Result, name: str, seed: int, notes: list[str]) -> tuple[float, float]:
    if result.kind != "evidence" and result.graph is None:
        notes.append(f"No evidence for {name}: it was loaded without its graph.")
        return np.nan, np.nan
    found = result if result.kind == "evidence" else compile(result.model, EvidenceTask()).run(seed)
    if isinstance(found, Refusal):
        notes.append(f"No evidence for {name} ({found.premise}): {found.grounds[0]}")
        return np.nan, np.nan
    return found.log_evidence, found.standard_error


def compare(
    results: Mapping[str, Result] | Sequence[Result], *, evidence: bool = True, seed: int = 0
) -> Comparison | Refusal:
    """Of posterior or evidence results. For a posterior the evidence is worked out here."""
    named = (
        results
        if isinstance(results, Mapping)
        else {f"model {k}": r for k, r in enumerate(results)}
    )
    for name, each in named.items():
        if isinstance(each, Refusal):
            return each
        if not isinstance(each, Result) or each.kind not in ("posterior", "evidence"):
            raise TypeError(f"{name!r} is {each!r}, not a posterior or an evidence result.")
    if len(named) < 2:
        raise ValueError("compare takes two or more results.")
    prints = {each.record.observations_fingerprint: name for name, each in named.items()}
    if len(prints) > 1:
        first, second, *_ = prints.values()
        return Refusal(
            premise="different_data",
            grounds=(
                f"{first!r} and {second!r} were fitted to different observations or weights.",
            ),
            remedies=(
                "Fit both to the same values in the same order. In place of transforming the"
                " response, transform its distribution, as LogNormal does.",
            ),
        )
    notes: list[str] = []
    graphs = [each.graph for each in named.values() if each.graph]
    if len({any(g[k].law.support.is_discrete for k in g.names("observed")) for g in graphs}) > 1:
        notes.append("Probabilities stand beside densities, which is fair only for wide counts.")
    loos = {name: _loo(each, name, notes) for name, each in named.items()}
    if len({len(each.elpd) for each in loos.values() if each}) > 1:
        notes.append("No LOO: the models group the observations into rows differently.")
        loos = dict.fromkeys(named)
    logs = {
        name: _evidence(each, name, seed, notes) if evidence else (np.nan, np.nan)
        for name, each in named.items()
    }
    scores = {k: each.elpd.sum() if each else -np.inf for k, each in loos.items()}
    order = sorted(
        named, key=lambda k: (scores[k], np.nan_to_num(logs[k][0], nan=-np.inf)), reverse=True
    )
    best, rows = loos[order[0]], {}
    for name in order:
        own, row = loos[name], dict.fromkeys([*_PAIRS, *_PAIRS.values(), "p_loo"], np.nan)
        if own and best:
            gaps = own.elpd - best.elpd
            row |= {"elpd": own.elpd.sum(), "elpd_se": own.standard_error, "difference": gaps.sum()}
            row |= {
                "difference_se": gaps.std() * np.sqrt(len(gaps)),
                "p_loo": (own.fitted - own.elpd).sum(),
            }
        (value, error), (first_value, first_error) = logs[name], logs[order[0]]
        row |= {
            "log_evidence": value,
            "log_evidence_se": error,
            "log_bayes_factor": value - first_value,
        }
        row["log_bayes_factor_se"] = np.hypot(error, first_error) * (name != order[0])
        rows[name] = {key: float(number) for key, number in row.items()}
    return Comparison(rows, notes)

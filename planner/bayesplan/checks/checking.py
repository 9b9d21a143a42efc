"""Every check that applies to a posterior."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from rich.console import RenderableType

from ..planning.table import Rows, grid, plain
from ..tasks import Result
from ..tasks.record import Check
from .chains import chains
from .finding import Finding, NotApplicable, Subject
from .identifiability import identifiability
from .loo import loo
from .predictive import held_out, posterior_predictive, prior_predictive
from .sensitivity import prior_sensitivity


class _Kind(NamedTuple):
    run: Callable[[Subject], Finding]
    limits: str
    remedy: str


_KINDS = (
    _Kind(
        chains,
        "that no mode was missed, or that the model suits the data",
        "Raise `draws` or `max_seconds`, or reparameterise what mixes worst.",
    ),
    _Kind(
        prior_predictive,
        "that the priors are sensible: a very wide one passes",
        "The priors hardly allow these data. Check their units and widths.",
    ),
    _Kind(
        posterior_predictive,
        "that the model is right: it compares five statistics, on the data that were fitted",
        "Let the likelihood produce what it misses: heavier tails, more dispersion or zeros.",
    ),
    _Kind(
        loo,
        "that the model predicts well, or predicts new groups or the future",
        "Those rows sway the fit. Look at them, and do not rely on the LOO figure.",
    ),
    _Kind(
        held_out,
        "that the intervals are right within subgroups, or narrow",
        "The intervals do not hold on new data. Look for what differs between the two sets.",
    ),
    _Kind(
        identifiability,
        "that the data say much: weak directions, sign flips and confounded variances pass",
        "Drop a redundant parameter, or constrain it, as with ZeroSumNormal.",
    ),
    _Kind(
        prior_sensitivity,
        "that a prior of another shape would give the same answer",
        "Make sure that you mean these priors; bp.reweight shows the answer under others.",
    ),
)


def _outcome(kind: _Kind, subject: Subject) -> Check:
    known: dict[str, Any] = {
        "name": kind.run.__name__,
        "limits": f"A pass does not show {kind.limits}.",
    }
    try:
        passed, sentences, figures = kind.run(subject)
    except NotApplicable as reason:
        return Check(applied=False, passed=None, findings=(str(reason),), **known)
    return Check(
        applied=True,
        passed=bool(passed),
        findings=tuple(sentences),
        remedy="" if passed else kind.remedy,
        figures=dict(figures),
        **known,
    )


class Checks(Rows[Check]):
    """By name. It is true if no check that applied has failed."""

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(name for name, each in self.items() if each.passed is False)

    def __bool__(self) -> bool:
        return not self.failed

    def __rich__(self) -> RenderableType:
        table = grid("", "", "")
        marks = {True: ("passed", "green"), False: ("FAILED", "bold red"), None: ("skipped", "dim")}
        for each in self.values():
            text = plain(" ".join(each.findings))
            text.append(plain(f" {each.limits}" if each.passed else "", "dim"))
            table.add_row(each.name.replace("_", " "), plain(*marks[each.passed]), text)
        return table


def check(
    result: Result,
    only: Iterable[str] | None = None,
    *,
    held_out: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Checks:
    """Run the checks, or `only` some. They also go into `result.checks`, for audits and files.

    `held_out` is new data with its observations, as for `PredictiveTask(data=...)`.
    """
    if not isinstance(result, Result) or result.kind != "posterior":
        raise TypeError(f"check takes the result of a PosteriorTask, not {result!r}.")
    kinds = {kind.run.__name__: kind for kind in _KINDS}
    names = (
        list(kinds) if only is None else ["chains", *([only] if isinstance(only, str) else only)]
    )
    if strangers := [name for name in names if name not in kinds]:
        raise ValueError(f"There is no check called {strangers[0]!r}, only {list(kinds)}.")
    subject = Subject(result, seed, held_out)
    found = {name: _outcome(kinds[name], subject) for name in names}
    result.checks.update({k: c for k, c in found.items() if c.applied or k not in result.checks})
    return Checks(found)

"""The first line of an audit, and its last: what this is worth, and what to do next."""

from ..checks import Checks
from ..planning import Refusal, Schedule
from ..tasks import Result

Subject = Result | Schedule | Refusal


def _of_result(result: Result) -> tuple[str, str]:
    record = result.record
    count = f"{record.budget['chains']:.0f} x {record.budget['draws']:,.0f} draws"
    if record.stopped in ("budget", "interrupted"):
        state = "Not converged" if record.stopped == "budget" else "Interrupted"
        return f"{state}: do not rely on these {count}.", "red"
    if record.accuracy == "approximate":
        return f"Approximate: {count}, Pareto k {record.pareto_k:.2f}.", "yellow"
    if result.kind == "evidence":
        error = f"+- {result.standard_error:.2g}" if result.standard_error else "exactly"
        return f"Log evidence {result.log_evidence:.3f} {error}, by {record.backend}.", "green"
    if record.accuracy == "searched":
        return f"The highest mode found, to about {record.distance:.1g} posterior sds.", "green"
    if record.distance is not None:
        gap = f"within about {record.distance:.1g} posterior sds of exact"
        return f"Estimates: {gap if record.distance else 'exact'}.", "green"
    if record.stopped == "exact":
        return f"Exact: {count}, all independent.", "green"
    return f"Converged: {count}.", "green"


def verdict(subject: Subject) -> tuple[str, str]:
    """A sentence and its colour."""
    if isinstance(subject, Refusal):
        return f"Refused: {subject.premise}.", "red"
    if isinstance(subject, Schedule):
        if subject.refusal is not None:
            return f"It will be refused: {subject.refusal.premise}.", "red"
        exact = sum(block.size for block in subject.blocks if block.exact)
        total = sum(block.size for block in subject.blocks)
        share = f": {exact:,} of {total:,} latent elements are solved exactly" * bool(total)
        return f"Ready to run{share}.", "green"
    sentence, colour = _of_result(subject)
    if failed := Checks(subject.checks).failed:
        names = ", ".join(name.replace("_", " ") for name in failed)
        return f"{sentence} Checks failed: {names}.", "red" if colour == "red" else "yellow"
    return sentence, colour


def next_steps(subject: Subject) -> tuple[str, ...]:
    refusal = subject.refusal if isinstance(subject, Schedule) else subject
    if not isinstance(subject, Result):
        return refusal.remedies if isinstance(refusal, Refusal) else ("Call plan.run(seed=0).",)
    steps = [each.remedy for each in subject.checks.values() if each.remedy]
    if subject.record.stopped == "interrupted":
        steps = ["Run it again. With `checkpoint`, an interrupted run can be resumed."]
    elif subject.record.stopped == "budget":
        steps = steps or ["Raise `draws` or `max_seconds`, or reparameterise what mixes worst."]
    elif subject.record.accuracy == "approximate":
        steps.append("Confirm what matters with a fit under the default task.")
    elif subject.kind == "posterior" and not subject.checks:
        steps.append("The fit is sound; bp.check(result) tests the model against the data.")
    return tuple(steps)

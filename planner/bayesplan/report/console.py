"""The audit: the verdict first, then everything that it rests on."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.filesize import decimal

from ..errors import ConvergenceError
from ..planning import Refusal, Schedule
from ..planning.table import grid, listed, plain, plan_view
from ..tasks import Result
from ..tasks.fitting.convergence import Convergence
from ..tasks.summary import Summary

Section = tuple[str, RenderableType]
_SHOWN_VARIABLES, _SHOWN_ELEMENTS = 12, 4


def _pairs(*rows: tuple[str, str]) -> RenderableType:
    table = grid("", "")
    for label, text in rows:
        table.add_row(plain(label), plain(text))
    return table


def _duration(seconds: float) -> str:
    unit, name = next(((u, n) for u, n in ((1, "s"), (1e-3, "ms")) if seconds >= u), (1e-6, "us"))
    return (
        f"{seconds / unit:,.0f} {name}" if seconds >= 10 * unit else f"{seconds / unit:.1f} {name}"
    )


def _refusal(refusal: Refusal) -> Iterator[Section]:
    yield "Verdict", plain(f"Refused: {refusal.premise}.", "red")
    rows = [("because", each) for each in refusal.grounds] + [
        ("try", each) for each in refusal.remedies
    ]
    yield "Grounds", _pairs(*rows)


def _plan(plan: Schedule) -> Iterator[Section]:
    yield "Plan", plan_view(plan, most_declines=12)
    rows: list[tuple[str, str]] = []
    for block in (each for each in plan.blocks if each.exact):
        cost = f"an evaluation takes about {_duration(block.cost.seconds)}"
        texts = [*map(str, block.certificates), f"{cost} and {decimal(block.cost.bytes)}"]
        rows += zip([listed(block.variables, 14), *[""] * len(texts)], texts)
    rows += [("declared", str(claim)) for claim in plan.claims]
    for execution in plan.executions:
        scope = f"{listed(execution.variables, 14)}: " * (len(plan.executions) > 1)
        styles = (f"{style} {_duration(time)}" for style, time in execution.seconds.items())
        rows.append(("estimates", scope + ", ".join(styles)))
    if rows:
        yield "Evidence", _pairs(*rows)


def _chains(verdict: Convergence) -> RenderableType:
    acceptance = f"acceptance {verdict.acceptance:.2f}"
    ess = f"bulk ESS {verdict.ess_bulk:,.0f}, tail ESS {verdict.ess_tail:,.0f}"
    rows = [
        ("sampler", f"{verdict.sampler}, {acceptance}, thinning {verdict.thinning}"),
        ("worst", f"R-hat {verdict.rhat:.3f}, {ess}"),
    ]
    if verdict.metric:
        saturated = f"{verdict.saturations} at the greatest tree depth"
        learnt = f"{verdict.metric} metric, {verdict.restarts} restarts"
        rows.append(("warm-up", f"{verdict.warm_up} steps, {learnt}"))
        rows.append(("trouble", f"{verdict.divergences} divergences, {saturated}"))
    return _pairs(*rows)


def _result(result: Result) -> Iterator[Section]:
    record, graph = result.record, result.graph
    count = f"{record.budget['chains']:.0f} x {record.budget['draws']:,.0f} draws"
    verdict, colour = {
        "exact": (f"Exact: {count}, all independent.", "green"),
        "converged": (f"Converged: {count}.", "green"),
        "budget": (f"Not converged: do not rely on these {count}.", "red"),
    }[record.stopped]
    if record.accuracy == "approximate" and record.stopped != "budget":
        verdict, colour = f"Approximate: {count}, Pareto k {record.pareto_k:.2f}.", "yellow"
    yield "Verdict", plain(verdict, colour)
    if result.warnings:
        yield "Warnings", _pairs(*(("-", each) for each in result.warnings))
    kinds = {"latent": graph.latents, "observed": graph.names("observed")}
    sizes = [(k, f"{listed(v, 44)} ({graph.size(v):,} in all)") for k, v in kinds.items() if v]
    yield "Model", _pairs(*sizes)
    yield from _plan(result.plan)
    names = sorted(graph.latents, key=lambda name: name not in result.plan.sampled)[
        :_SHOWN_VARIABLES
    ]
    summary = Summary.of(graph, result.draws, names, _SHOWN_ELEMENTS, record.pareto_k)
    yield "Posterior", summary.view(("mean", "sd", "q5", "q95", "ess_bulk", "rhat"))
    for each in record.convergence:
        yield f"Chains of {listed(each.variables, 50)}", _chains(each)
    phases = ", ".join(f"{name} {seconds:.2f}" for name, seconds in record.seconds.items())
    yield (
        "Run",
        _pairs(
            ("seed", f"{record.seed}, {record.precision} on {record.device}"),
            ("seconds", f"{sum(record.seconds.values()):.2f}: {phases}"),
            *(("event", each) for each in record.events),
            ("fingerprints", f"model {record.model_fingerprint}, data {record.data_fingerprint}"),
            ("versions", ", ".join(f"{name} {number}" for name, number in record.versions.items())),
        ),
    )


def audit(
    subject: Result | Schedule | Refusal | ConvergenceError, console: Console | None = None
) -> None:
    """Print the whole report on a result, a plan or a refusal."""
    subject = subject.result if isinstance(subject, ConvergenceError) else subject
    if isinstance(subject, Result):
        sections = _result(subject)
    elif isinstance(subject, Schedule):
        sections = _plan(subject)
    elif isinstance(subject, Refusal):
        sections = _refusal(subject)
    else:
        raise TypeError(f"audit takes a result, a plan or a refusal, not {type(subject).__name__}.")
    console = console or Console()
    for position, (title, body) in enumerate(sections):
        if position:
            console.print()
        console.print(plain(title, "bold underline"), body, sep="\n")

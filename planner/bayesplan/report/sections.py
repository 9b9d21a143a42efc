"""The audit: the verdict first, then everything that it rests on."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.filesize import decimal

from ..checks import Checks
from ..planning import Schedule
from ..planning.table import grid, listed, plain, plan_view
from ..tasks import Result
from ..tasks.fitting.convergence import Convergence
from ..tasks.record import Record
from ..tasks.summary import Summary
from .verdict import Subject, next_steps, verdict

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
        rows += [("estimates", scope + ", ".join(styles))] * bool(execution.seconds)
    if rows:
        yield "Certificates", _pairs(*rows)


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


def _model(plan: Schedule) -> Iterator[Section]:
    rows = []
    for kind in ("latent", "observed", "factor"):
        if nodes := [node for node in plan.nodes if node.kind == kind]:
            size = f" ({sum(node.size for node in nodes):,} in all)" * (kind != "factor")
            rows.append((kind, listed([node.name for node in nodes], 44) + size))
    if rows:
        yield "Model", _pairs(*rows)


def summary_of(result: Result) -> Summary:
    """A few elements of a few variables, the sampled ones first."""
    names = sorted(result.main, key=lambda name: name not in result.plan.sampled)
    return result.summary(*names[:_SHOWN_VARIABLES], each=_SHOWN_ELEMENTS)


def _run(record: Record) -> RenderableType:
    phases = ", ".join(f"{name} {seconds:.2f}" for name, seconds in record.seconds.items())
    return _pairs(
        ("seed", f"{record.seed}, {record.precision} on {record.device}"),
        ("seconds", f"{sum(record.seconds.values()):.2f}: {phases}"),
        *(("event", each) for each in record.events),
        ("fingerprints", f"model {record.model_fingerprint}, data {record.data_fingerprint}"),
        ("versions", ", ".join(f"{name} {number}" for name, number in record.versions.items())),
    )


def _result(result: Result) -> Iterator[Section]:
    if result.warnings:
        yield "Warnings", _pairs(*(("-", each) for each in result.warnings))
    yield from _model(result.plan)
    yield from _plan(result.plan)
    yield "Run", _run(result.record)
    for each in result.record.convergence:
        yield f"Chains of {listed(each.variables, 50)}", _chains(each)
    hidden = max(len(result.main) - _SHOWN_VARIABLES, 0)
    table = summary_of(result).view(without=("median", "mcse", "ess_tail"), most=60)
    more = [plain(f"and {hidden:,} more variables", "dim")] * bool(hidden)
    yield result.kind.replace("_", " ").capitalize(), Group(table, *more)
    if result.checks:
        yield "Checks", Checks(result.checks)


def sections(subject: Subject) -> Iterator[Section]:
    yield "Verdict", plain(*verdict(subject))
    if isinstance(subject, Result):
        yield from _result(subject)
    elif isinstance(subject, Schedule):
        yield from _model(subject)
        yield from _plan(subject)
    else:
        yield "Grounds", _pairs(*(("-", each) for each in subject.grounds))
    if steps := next_steps(subject):
        yield "Next", _pairs(*(("-", each) for each in steps))

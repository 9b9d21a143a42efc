"""Whether the chains mixed."""

from ..planning.table import listed
from .finding import Finding, Subject


def chains(subject: Subject) -> Finding:
    record = subject.result.record
    if record.stopped == "interrupted":
        return Finding(False, ["The run was interrupted before it was judged."])
    if record.pareto_k is not None:
        sentence = f"The draws are approximate, with Pareto k {record.pareto_k:.2f} (limit 0.7)."
        return Finding(record.pareto_k <= 0.7, [sentence], {"pareto_k": record.pareto_k})
    if not record.convergence:
        return Finding(True, ["The draws are exact and independent."])
    figures = {
        "rhat": max(each.rhat for each in record.convergence),
        "ess": min(min(each.ess_bulk, each.ess_tail) for each in record.convergence),
        "divergences": record.divergences,
    }
    faults = [f"{listed(c.variables)}: {fault}." for c in record.convergence for fault in c.faults]
    summary = "R-hat {rhat:.3f}, smallest ESS {ess:,.0f}, {divergences:,} divergences."
    return Finding(not faults, faults or [summary.format(**figures)], figures)

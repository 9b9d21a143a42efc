"""Whether a bayesplan run counts, and its speed relative to the better peer."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from benchmarks.records import CHAINS, DRAWS, OVER_CAP, SKIPPED, Run

MIXED_RHAT = 1.05
FALSE_ALARM = 1e-3  # for a whole workload, shared among its comparisons


@dataclass(frozen=True)
class Verdict:
    check: str
    peer: str = ""
    cold: float | None = None
    compile_free: float | None = None
    lower_bound: bool = False  # no peer finished
    provisional: bool = False  # a peer that did not finish might have beaten those that finished


def agreement(run: Run, peer: Run) -> tuple[bool, str]:
    """Compare every mean and sd in units of the combined Monte Carlo error."""
    worst, count = {}, 0
    for name, theirs in peer.moments.items():
        ours = run.moments.get(name)
        if ours is None or ours.shape != theirs.shape:
            return False, f"{name} missing or misshapen"
        error = np.maximum(np.hypot(ours[2:], theirs[2:]), 1e-9)  # fixed entries have no error
        worst[name] = np.nan_to_num(np.abs(ours[:2] - theirs[:2]) / error, nan=np.inf).max()
        count += error.size
    # Bonferroni, with Student's t because the errors are themselves estimates.
    limit = stats.t.isf(FALSE_ALARM / (2 * count), df=min(run.ess, peer.ess))
    name = max(worst, key=worst.__getitem__)
    if worst[name] > limit:
        return False, f"{name} {worst[name]:.1f} > {limit:.1f}"
    return True, f"{worst[name]:.1f} < {limit:.1f}"


def judge(run: Run, peers: dict[str, Run], cap: float) -> Verdict:
    if run.failure:
        return Verdict(run.failure)
    if not run.rhat <= MIXED_RHAT:
        return Verdict(f"not converged: R-hat {run.rhat:.2f}")
    finished = {name: peer for name, peer in peers.items() if not peer.failure}
    check = "unchecked"
    if mixed := [peer for peer in finished.values() if peer.rhat <= MIXED_RHAT]:
        agrees, evidence = agreement(run, max(mixed, key=lambda peer: peer.ess))
        if not agrees:
            return Verdict(f"DISAGREES: {evidence}")
        check = f"agrees: {evidence}"
    capped = any(peer.failure == OVER_CAP for peer in peers.values())
    died = any(peer.failure not in ("", OVER_CAP, SKIPPED) for peer in peers.values())
    ceiling = CHAINS * DRAWS / cap
    if not finished:
        bound = run.rate(cold=True) / ceiling if capped else None
        return Verdict(check, cold=bound, lower_bound=capped, provisional=capped and died)
    best = max(finished, key=lambda name: finished[name].rate(cold=True))
    return Verdict(
        check,
        peer=best,
        cold=run.rate(cold=True) / finished[best].rate(cold=True),
        compile_free=run.rate(cold=False) / max(p.rate(cold=False) for p in finished.values()),
        provisional=died or (capped and ceiling > finished[best].rate(cold=True)),
    )

"""The verdict on a set of chains."""

from typing import NamedTuple

import numpy as np

from bayesplan_backends.samplers.diagnostics import diagnose, suspects
from bayesplan_backends.samplers.target import Chains

from ...errors import Frozen
from ...planning import Part

MAX_RHAT = 1.01
MIN_ESS_A_CHAIN = 100
MAX_DIVERGENT = 0.001


class Convergence(Frozen):
    """The worst diagnostics among the coordinates that a sampler moved."""

    variables: tuple[str, ...]
    sampler: str
    chains: int
    transitions: int
    thinning: int
    rhat: float
    ess_bulk: float
    ess_tail: float
    worst: str
    """The coordinate with the highest R-hat."""
    acceptance: float
    divergences: int
    saturations: int
    """Transitions that stopped at the greatest tree depth."""
    failed_solves: int
    """Draws for which an iterative solve did not reach its tolerance."""
    warm_up: int = 0
    """Its transitions in each chain."""
    restarts: int = 0
    """How often warm-up moved a stranded chain to the best one."""
    metric: str | None = None

    @property
    def diverged(self) -> bool:
        return self.divergences > MAX_DIVERGENT * self.transitions

    @property
    def shortfall(self) -> float:
        """How many times longer the chains seem to need to be; at most 1 if they mixed."""
        ess = min(self.ess_bulk, self.ess_tail)
        return max(MIN_ESS_A_CHAIN * self.chains / max(ess, 1), (self.rhat - 1) / (MAX_RHAT - 1))

    @property
    def faults(self) -> list[str]:
        ess, needed = min(self.ess_bulk, self.ess_tail), MIN_ESS_A_CHAIN * self.chains
        checks = (
            (self.rhat > MAX_RHAT, f"R-hat is {self.rhat:.3f} for {self.worst} (limit {MAX_RHAT})"),
            (ess < needed, f"the smallest ESS is {ess:.0f} (needed {needed})"),
            (self.diverged, f"{self.divergences:,} of {self.transitions:,} transitions diverged"),
            (self.failed_solves > 0, f"{self.failed_solves:,} solves missed their tolerance"),
        )
        return [text for failed, text in checks if failed]


class Outcome(NamedTuple):
    part: Part
    chains: Chains
    verdict: Convergence
    log_ratios: np.ndarray | None = None
    """Of the density to a proposal, at independent draws from that proposal."""


def judge(chains: Chains, part: Part, sampler: str) -> Convergence:
    # A continuous coordinate that never moves is stuck; a discrete one is just certain.
    smooth = part.dimension - (part.stepped.size if part.stepped else 0)
    moving = np.flatnonzero(np.ptp(chains.points[..., smooth:], axis=(0, 1))) + smooth
    groups = (np.arange(smooth), chains.points[..., :smooth]), (moving, chains.points[..., moving])
    worst = np.concatenate([positions[suspects(points)] for positions, points in groups])
    worst = worst if len(worst) else np.zeros(1, int)
    is_smooth, count = worst < smooth, chains.stats["lp"].size
    found = diagnose(chains.points[..., worst])
    rhat = np.where(np.isnan(found.rhat), np.where(is_smooth, np.inf, 1.0), found.rhat)
    bulk, tail = (np.where(np.isnan(ess), ~is_smooth * count, ess) for ess in found[1:3])
    firsts = [each.reshape(*each.shape[:2], -1)[..., :1] for each in chains.blocks.values()]
    return Convergence(
        variables=part.sampled,
        sampler=sampler,
        chains=len(chains.points),
        transitions=chains.transitions,
        thinning=chains.thinning,
        rhat=rhat.max(),
        ess_bulk=bulk.min(),
        ess_tail=tail.min(),
        worst=part.element(int(worst[rhat.argmax()])),
        acceptance=chains.stats["acceptance_rate"].mean(),
        divergences=chains.divergences,
        saturations=chains.saturations,
        failed_solves=max((int(np.isnan(each).sum()) for each in firsts), default=0),
    )

"""The remainder by the independence sampler, if it earns its place."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesplan_backends.samplers import independence
from bayesplan_backends.samplers.independence import BURN_IN, Walk, Weights
from bayesplan_backends.samplers.modes import Mode
from bayesplan_backends.samplers.proposal import Proposal
from bayesplan_backends.samplers.target import Chains

from ...graph import Values
from ...planning import Part
from .convergence import Outcome, judge
from .drawing import draw_into, storage
from .session import Session

NAME = "independence sampler"


def _with_blocks(
    part: Part, store: Values, chain: int, rng: np.random.Generator, points: np.ndarray, rows: slice
) -> np.ndarray:
    heights, blocks = part.evaluate(points)
    draw_into(store, chain, rows, blocks, rng)
    return heights


def _walks(
    part: Part, proposal: Proposal, thinning: int, session: Session
) -> tuple[Chains, Weights]:
    draws, workers = session.judged_draws, session.workers
    # Where factorising is the cost, blocks are proposed with the rest and share its factors.
    joint = thinning == 1 and part.block_seconds > 2e-4
    store = storage(part, session.chains, BURN_IN + draws) if joint else {}
    workers.begin("sampling", session.chains * (BURN_IN + draws) * thinning)

    def chain(number: int) -> Walk:
        rng = session.rng(NAME, part.problem.latents, number, thinning)
        evaluate = partial(_with_blocks, part, store, number, rng) if joint else None
        walk = independence.walk(proposal, part.target, rng, draws, thinning, workers, evaluate)
        for values in store.values():
            for draw in np.flatnonzero(walk.kept != BURN_IN + np.arange(draws)):
                values[number, BURN_IN + draw] = values[number, walk.kept[draw]]
        return walk

    walks = workers.map(chain, range(session.chains))
    stats = {
        "lp": np.stack([each.log_density[each.kept] for each in walks]),
        "acceptance_rate": np.stack([each.moved for each in walks]),
    }
    chains = Chains(np.stack([each.proposed[each.kept] for each in walks]), stats, thinning)
    blocks = {name: values[:, BURN_IN:] for name, values in store.items()}
    return replace(chains, blocks=blocks), Weights.of(np.concatenate([w.log_ratios for w in walks]))


def by_independence(
    part: Part, modes: list[Mode], session: Session
) -> Outcome | None:
    def hand_over(reason: object) -> None:
        session.events.append(f"The {NAME} handed over to NUTS: {reason}.")

    if not modes[0].settled:
        return hand_over("the density has no smooth mode")
    with session.phase("adaptation"):
        rng = session.rng("proposal", part.problem.latents)
        proposal, weights = independence.adapt(part.target, modes, rng, session.workers)
    if not weights.is_sound:
        return hand_over(weights)
    thinning = independence.thinning_for(weights, part.target, session.judged_draws)
    for attempt in range(2):
        with session.phase("sampling"):
            chains, weights = _walks(part, proposal, thinning * 4**attempt, session)
        if not weights.is_sound:
            return hand_over(weights)
        with session.phase("diagnostics"):
            verdict = judge(chains, part, NAME)
        if not verdict.faults:
            return Outcome(part, chains, verdict)
        if not attempt:
            session.events.append(f"Ran chains 4 times as long, as {' and '.join(verdict.faults)}.")
    return hand_over(" and ".join(verdict.faults))

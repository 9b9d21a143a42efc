"""The remainder by the independence sampler, if it earns its place."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
from scipy.special import softmax

from bayesplan_backends.ledger import key_of
from bayesplan_backends.samplers import independence
from bayesplan_backends.samplers.independence import BURN_IN, Walk, Weights
from bayesplan_backends.samplers.modes import Mode, by_differences, ranked
from bayesplan_backends.samplers.proposal import Proposal
from bayesplan_backends.samplers.target import Chains, batch_size

from ...planning import Part
from .convergence import Outcome, judge
from .drawing import storage
from .joint import DEAR, joint_proposer
from .session import Session
from .starts import Survey

NAME = "independence sampler"
_HANDED_OVER = f"The {NAME} handed over to NUTS"
_MOST_MODES = 40
_ROUGH = 5
"""In this many dimensions a proposal can find its way with no curvature to start from."""


def _walks(
    part: Part, proposal: Proposal, thinning: int, session: Session
) -> tuple[Chains, list[Walk]]:
    draws, workers = session.judged_draws, session.workers
    is_joint = thinning == 1 and part.block_seconds > DEAR
    joint = joint_proposer(part, proposal, session) if is_joint else None
    store = storage(part, session, session.chains, BURN_IN + draws) if joint else {}
    workers.begin("sampling", session.chains * (BURN_IN + draws) * thinning)

    fitted = jax.tree.leaves([proposal.centre, proposal.scale, proposal.components])
    purposes = [(NAME, part.problem.latents, k, thinning) for k in range(session.chains)]
    keys = [key_of(session.seed, purpose, draws, *fitted) for purpose in purposes]

    def chain(number: int) -> Walk:
        if entry := workers.ledger.read(keys[number]):
            for name, values in store.items():
                values[number] = entry.pop(f"block {name}")
            return Walk(**entry)
        rng = session.rng(*purposes[number])
        alone = partial(part.target.at, workers=workers, threaded=False)
        evaluate = partial(joint.heights, store, number, rng) if joint else alone
        walk = independence.walk(proposal, rng, draws, thinning, evaluate)
        for values in store.values():
            for draw in np.flatnonzero(walk.kept != BURN_IN + np.arange(draws)):
                values[number, BURN_IN + draw] = values[number, walk.kept[draw]]
        own = {f"block {name}": values[number] for name, values in store.items()}
        workers.ledger.write(keys[number], lambda: vars(walk) | own, finished=True)
        return walk

    walks = workers.map(chain, workers.ledger.due(keys, are_long=True))
    stats = {
        "lp": np.stack([each.log_density[each.kept] for each in walks]),
        "acceptance_rate": np.stack([each.moved for each in walks]),
    }
    chains = Chains(np.stack([each.proposed[each.kept] for each in walks]), stats, thinning)
    blocks = {name: values[:, BURN_IN:] for name, values in store.items()}
    return replace(chains, blocks=blocks), walks


def _found_another_mode(part: Part, survey: Survey, start: np.ndarray, session: Session) -> bool:
    """Climbs from a point of great weight, and adds to the survey what that reaches."""
    if len(survey.modes) >= _MOST_MODES or not survey.modes[0].settled:
        return False
    with session.phase("modes"):
        found = by_differences(part.target, start[None], session.workers)
    new = [m for m in found if m.settled and all(old.distance(m.point) > 3 for old in survey.modes)]
    survey.modes[:] = ranked([*survey.modes, *new])
    return any(mode is each for mode in survey.modes for each in new)


def _note_undefined(part: Part, walk: Walk, session: Session) -> None:
    """A NaN counts as zero density. NUTS shows that as divergences; here nothing else would."""
    lost = walk.proposed[~np.isfinite(walk.log_density)]
    if len(lost) > 0.005 * len(walk.proposed):
        lost = lost[: min(batch_size(part.target.elements), 16)]
        values = part.rest.by_term(part.locate(lost)[0], len(lost))
        session.warnings += [
            f"The density of {term.node!r} is NaN near the draws, and counted as zero there."
            for term, each in zip(part.rest.terms, values)
            if np.isnan(each).mean() > 0.5
        ]


def by_independence(part: Part, survey: Survey, session: Session) -> Outcome | None:
    """None if it hands over."""
    modes, longer = survey.modes, 1
    if not modes[0].settled:
        if part.dimension > _ROUGH:
            session.events.append(f"{_HANDED_OVER}: the density has no smooth mode.")
            return None
        modes = [Mode(modes[0].point, 0.0, np.diag(survey.candidates.std(axis=0) / 3 + 1e-3))]
    with session.phase("adaptation"):
        rng = session.rng("proposal", part.problem.latents)
        first, workers = Proposal.around(modes), session.workers
        proposal, weights, outlier = independence.adapt(part.target, first, rng, workers)
    if weights.efficiency < 0.5 and _found_another_mode(part, survey, outlier, session):
        return by_independence(part, survey, session)
    fault = str(weights)
    for attempt in range(3 * weights.is_sound):
        if attempt:
            session.events.append(f"Refitted the {NAME}'s proposal and ran it again: {fault}.")
        thinning = longer * independence.thinning_for(weights, part.target, session.judged_draws)
        with session.phase("sampling"):
            chains, walks = _walks(part, proposal, thinning, session)
        ratios = np.concatenate([each.log_ratios for each in walks])
        with session.phase("diagnostics"):
            weights, verdict = Weights.of(ratios), judge(chains, part, NAME)
        if weights.is_sound and not verdict.faults:
            _note_undefined(part, walks[0], session)
            return Outcome(part, chains, verdict, ratios)
        fault = " and ".join(verdict.faults) if weights.is_sound else str(weights)
        points = np.vstack([each.proposed for each in walks])
        if _found_another_mode(part, survey, points[ratios.argmax()], session):
            return by_independence(part, survey, session)
        if weights.efficiency < independence.MIN_EFFICIENCY / 4:
            break
        proposal = proposal.refitted(points, softmax(ratios), split=part.dimension <= 12)
        longer *= 2 if weights.is_sound else 1
    session.events.append(f"{_HANDED_OVER}: {fault}.")
    return None

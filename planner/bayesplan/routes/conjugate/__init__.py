"""Beta, gamma and Dirichlet latents whose children are all conjugate to them."""

from ...graph import Term
from ...graph.laws import family as family_name
from ...graph.laws import unwrapped
from ...structure import Certificate
from ..contract import Decline, Match, Offer, Problem
from .elimination import Conjugate
from .families import PRIORS, prior_of
from .update import NotConjugate, Update, update_of

NAME = "conjugate"


def _update(problem: Problem, name: str, taken: set[Term]) -> Update:
    node, terms = problem.graph[name], problem.touching([name])
    if (prior := prior_of(node)) is None:
        raise NotConjugate(
            f"its prior ({family_name(node.law)}) is bounded, masked, scaled or in a scan"
        )
    if shared := [term.node for term in terms if term in taken]:
        raise NotConjugate(f"it shares {shared[0]} with a larger conjugate latent")
    return update_of(problem.graph, node, *prior, terms)


def _is_candidate(problem: Problem, name: str) -> bool:
    law = unwrapped(problem.graph[name].law)
    return type(law) in PRIORS or type(vars(law).get("base_dist")) in PRIORS


def match(problem: Problem) -> Match:
    graph, updates, declines = problem.graph, [], []
    taken: set[Term] = set()
    candidates = [name for name in problem.latents if _is_candidate(problem, name)]
    for name in sorted(candidates[::-1], key=lambda each: -graph.size([each])):
        try:
            updates.append(_update(problem, name, taken))
            taken.update(problem.touching([name]))
        except NotConjugate as reason:
            declines.append(Decline(route=NAME, variables=(name,), reason=str(reason)))
    if not updates:
        return Match([], declines)
    names, elimination = graph.ordered(each.node.name for each in updates), Conjugate(updates)
    terms = problem.touching(names)
    certificate = Certificate(
        claim="each child reads one element of the latent, through a conjugate link",
        variables=names,
        nodes=tuple(dict.fromkeys(term.node for term in terms)),
        holds=True,
        proof="proved from the program's products and indices",
    )
    return Match(
        [Offer(NAME, names, elimination.method, (certificate,), terms, elimination)], declines
    )

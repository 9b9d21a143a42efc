import io

import numpyro.distributions as dist
from numpyro import sample
from rich.console import Console

import bayesplan as bp
from tests.oracles import fitted

NAME = "[bold red]größe[/]<b>\x1b[2J"


def model():
    scale = sample("scale", dist.HalfNormal())
    sample("y", dist.Normal(sample(NAME, dist.Normal(0, scale).expand([900])).sum()), obs=1.0)


def audited(subject):
    console = Console(file=io.StringIO(), width=80)
    bp.audit(subject, console)
    return console.file.getvalue()


def test_an_audit_is_short_starts_with_the_verdict_and_keeps_names_as_text():
    text = audited(fitted(model, draws=100))
    assert text.splitlines()[:2] == ["Verdict", "Converged: 4 x 100 draws."]
    assert len(text.splitlines()) < 80
    assert "[bold red]größe[/]<b>" in text
    assert "\x1b" not in text
    assert "and 896 more" in text


def test_plans_and_refusals_can_be_audited():
    assert "affine in the block: holds" in audited(bp.compile(bp.from_numpyro(model)))
    refusal = bp.compile(bp.from_numpyro(lambda: None)).run()
    assert "Refused: no_latents" in audited(refusal)

"""Claims about a model's structure, with their scope and their evidence."""

from ..errors import Frozen


class Certificate(Frozen):
    claim: str
    variables: tuple[str, ...]
    """The latents that the claim is about; it holds for every value of the others."""
    nodes: tuple[str, ...]
    holds: bool
    proof: str
    departure: float | None = None
    """The largest departure that the numerical probes measured."""

    def __str__(self) -> str:
        measured = "" if self.departure is None else f"; measured departure {self.departure:.2g}"
        return f"{self.claim}: {'holds' if self.holds else 'rejected'}, {self.proof}{measured}"

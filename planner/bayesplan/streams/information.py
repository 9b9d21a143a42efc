"""What some data say about a few latents, in square-root information form."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np

from bayesplan_backends.archive import FilePath, damaged, read_archive, write_archive

from ..errors import Frozen, ModelError
from ..graph.nodes import Codings
from ..planning import Refusal

KIND, FORMAT = "information term", 1


def stacked_root(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A triangle R with the same R'R as the two matrices, one above the other."""
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))


class _Header(Frozen):
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    scale: str | None
    power: float
    exponent: float
    log_constant: float
    batches: int
    codings: dict[str, dict[str, tuple[str, ...]]]


@dataclass(frozen=True, eq=False, repr=False)
class Information:
    """The log likelihood `log_constant + exponent log p - p |root (x, 1)|^2 / 2`.

    x is the kept latents end to end, and p the scale to its `power`, or 1 if there is none.
    """

    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    """Of every kept latent, the scale too, in the order that `log_density` takes them."""
    scale: str | None
    power: float
    exponent: float
    log_constant: float
    batches: int
    codings: Codings
    root: np.ndarray

    def __add__(self, other: "Information | Literal[0]") -> "Information":
        if not isinstance(other, Information):
            if isinstance(other, Refusal):
                raise TypeError(f"There is no term to add. {other}")
            return self if other == 0 else NotImplemented
        if (self.shapes, self.scale, self.power) != (other.shapes, other.scale, other.power):
            raise ModelError(f"{self} and {other} are about different latents, so cannot be added.")
        for name in self.codings.keys() & other.codings.keys():
            if list(self.codings[name].values()) != list(other.codings[name].values()):
                raise ModelError(
                    "its elements stand for other categories or columns in one batch than in"
                    " another. Give every batch the same columns, and a categorical that lists all"
                    " the categories: pd.CategoricalDtype([...]).",
                    name,
                )
        return replace(
            self,
            exponent=self.exponent + other.exponent,
            log_constant=self.log_constant + other.log_constant,
            batches=self.batches + other.batches,
            codings={**other.codings, **self.codings},
            root=stacked_root(self.root, other.root),
        )

    __radd__ = __add__

    def log_density(self, *values: Any, **named: Any) -> Any:
        """At values of the kept latents. Hand it to `joint_prior` or `numpyro.factor`."""
        shapes = dict(self.shapes)
        given = dict(zip(shapes, values)) | named
        if {k: jnp.shape(v) for k, v in given.items()} != shapes or len(values) + len(named) != len(
            shapes
        ):
            raise ValueError(f"The term takes values with these names and shapes: {shapes}")
        precision = given.pop(self.scale) ** self.power if self.scale else 1.0
        flat = jnp.concatenate([jnp.ravel(given[name]) for name in shapes if name in given])
        squares = ((self.root[:, :-1] @ flat + self.root[:, -1]) ** 2).sum()
        return self.log_constant + self.exponent * jnp.log(precision) - precision * squares / 2

    def save(self, path: FilePath) -> None:
        header = _Header.model_validate(self, from_attributes=True)
        write_archive(path, KIND, FORMAT, header.model_dump(mode="json"), [self.root])

    @classmethod
    def load(cls, path: FilePath) -> "Information":
        content, arrays = read_archive(path, KIND, FORMAT)
        try:
            header, (root,) = _Header.model_validate(content), arrays
            size = sum(math.prod(shape) for name, shape in header.shapes if name != header.scale)
            if root.shape[1:] != (size + 1,):
                raise ValueError("its matrix does not fit its latents")
        except ValueError as error:
            raise damaged(path, error) from error
        return cls(**dict(header), root=root)

    def __repr__(self) -> str:
        return f"Information({self.batches:,} batches on {dict(self.shapes)})"

"""What the native tracer hands back: names for nodes and plates, with no value behind them."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from ..errors import ModelError

open_plates: ContextVar[tuple["Plate", ...]] = ContextVar("open_plates", default=())


@dataclass(frozen=True, eq=False)
class Plate:
    """A named repetition axis. Pass it as `plate=`, or declare nodes inside `with`."""

    name: str
    size: int

    def __enter__(self) -> "Plate":
        open_plates.set((*open_plates.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        open_plates.set(open_plates.get()[:-1])


@dataclass(frozen=True, eq=False)
class Handle:
    """A declared node, to be passed as a parent."""

    name: str
    plates: tuple[Plate, ...] = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ModelError(
            "a handle has no value to compute with or to test. Pass it as a parent and compute"
            f" inside the function: bp.det('twice', lambda v: 2 * v, {self.name}), with jnp.where"
            " in place of `if`.",
            self.name,
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __abs__ = _refuse
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __float__ = __int__ = __getitem__ = _refuse
    __array__ = __array_ufunc__ = __jax_array__ = _refuse

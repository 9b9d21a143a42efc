"""What goes wrong, and the frozen base of everything that records what happened."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """Plain immutable data that round-trips through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class ModelError(ValueError):
    """The model or its data is at fault. The message names the node, the cause and the cure."""

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(message if node is None else f"Node {node!r}: {message}")
        self.node = node


class ConvergenceError(RuntimeError):
    """The budget ran out before the chains converged. `result` holds the draws so far."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.result)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during work that had something to show, which `result` holds."""

    def __init__(self, salvage: Callable[[], Any]) -> None:
        super().__init__("The work so far is in `.result`; in a notebook, sys.last_value.result.")
        self._salvage = salvage

    @cached_property
    def result(self) -> Any:
        return self._salvage()

"""What can be wrong with a reply."""

from typing import NamedTuple


class Fault(NamedTuple):
    kind: str  # a slot, or "booking", "no match" or "empty"
    message: str  # one readable line
    start: int = 0  # where the wrong value stands in its sentence
    end: int = 0
    right: str = ""  # what to put there, if only one thing can be meant

    def __str__(self) -> str:
        return self.message

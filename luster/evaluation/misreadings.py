"""State tracking, judged by what the simulated user has said. It needs no corpus."""

from luster.simulator.errand import Errand
from luster.types import DONTCARE, Turn
from luster.world.venues import fits


def misreadings(errand: Errand, turn: Turn) -> list[str]:
    """How a turn's domain and state differ from what the user has said about the task in hand."""
    if turn.domain is None:
        return []
    if turn.domain != errand.domain:
        return ["wrong domain"]
    kind, held = errand.kind, (turn.state or {}).get(errand.domain, {})
    said = {act.slot: act.value for act in errand.spoken if act.intent == "inform" and act.slot in kind.slots}
    wanted = {slot: value for slot, value in said.items() if value != DONTCARE}
    entity = turn.database.entity if turn.database and kind.key else None
    known = held | ({kind.key: entity[kind.key]} if entity else {})  # the venue in hand need not be named
    differing = (slot for slot, value in wanted.items() if value not in (held.get(slot), known.get(slot)))
    found = ["wrong value" if slot in held else "lost value" for slot in differing]
    # The corpus's states take in the name of a venue that was offered.
    unsaid = held.keys() - wanted.keys() - {kind.key}
    found += ["invented value" for slot in unsaid if held[slot] != DONTCARE]
    if entity and not all(fits(entity, slot, wanted[slot]) for slot in wanted.keys() & kind.attributes):
        found.append("unsuitable venue")
    return found

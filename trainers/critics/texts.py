"""The textual state and action of appendix A.3.1."""

from luster.types import GENERAL, Conversation, Turn
from luster.world.ontology import DOMAINS

SEPARATOR = " [SEP] "


def state_text(conversation: Conversation, turn: Turn) -> str:
    """Of the moment before the turn's actions are chosen."""
    filled = (turn.state or {}).get(turn.domain or GENERAL, {})

    def status(domain: str, slot: str) -> str:
        return "inactive" if domain != turn.domain else "informed" if slot in filled else "unknown"

    beliefs = (f"{name} {slot} {status(name, slot)}" for name, each in DOMAINS.items() for slot in each.slots)
    if turn.database is None:
        found = "database not available"
    else:
        found = f"{turn.database.count} {turn.domain} found" if turn.database.count else "no entity found"
    system, user = ["", *(message.content for message in conversation.messages)][-2:]
    return SEPARATOR.join([" ; ".join(beliefs), found, f"system : {system}", f"user : {user}"])


def action_text(turn: Turn) -> str:
    acts = (f"{act.domain} {act.intent} {act.slot}".strip() for act in turn.actions or ())
    return " ; ".join(dict.fromkeys(acts))

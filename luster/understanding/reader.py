"""The trained understanding model."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from luster.grounding.claims import find_claims
from luster.types import Act, Conversation
from luster.understanding.features import context, emergency, tokenize
from luster.world.ontology import Domain
from luster.world.venues import Venues, load_venues

if TYPE_CHECKING:
    from luster.understanding.network import Network

WEIGHTS = Path(__file__).with_name("weights.safetensors")


def _in_service(service: Domain | None, acts: tuple[Act, ...]) -> tuple[Act, ...]:
    """The corpus has next to nothing on these domains, so the network takes their details for a venue's."""
    if not service:
        return acts
    moved = (act._replace(domain=service.name) if act.slot in service.attributes else act for act in acts)
    return tuple(dict.fromkeys(moved))


class Understanding:
    def __init__(self, venues: Venues, network: "Network", version: str = "") -> None:
        self.venues, self.network, self.version = venues, network, version

    def read(self, conversations: Sequence[Conversation]) -> list[tuple[Act, ...]]:
        """The acts of each conversation's last message, by either speaker, from the messages' text alone."""
        import torch

        from luster.understanding.decoding import decode
        from luster.understanding.network import padded

        venues, inventory = self.venues, self.network.inventory
        tokens = [tokenize(venues, conversation.messages[-1].content) for conversation in conversations]
        # Messages of one length share a batch, so that none is read differently for its neighbours' padding.
        by_length = defaultdict(list)
        for position, row in enumerate(tokens):
            by_length[len(row)].append(position)
        acts = {}
        for positions in by_length.values():
            words = [[inventory.encode(token.features) for token in tokens[at]] for at in positions]
            contexts = [inventory.encode(context(venues, conversations[at].messages)) for at in positions]
            with torch.inference_mode():
                scores = self.network(torch.tensor(words), padded(contexts))
            for at, *rows in zip(positions, *(part.numpy() for part in scores), strict=True):
                messages = conversations[at].messages
                acts[at] = _in_service(
                    emergency(venues, messages), decode(venues, inventory, messages[-1], *rows)
                )
        return [acts[position] for position in range(len(conversations))]


@cache
def load_understanding(path: Path = WEIGHTS) -> Understanding:
    from luster.understanding.network import Network

    # The check's patterns decide which values the network is shown, so they are part of the model.
    patterns = files("luster.grounding").joinpath("phrases.toml").read_bytes()
    version = hashlib.sha256(path.read_bytes() + patterns).hexdigest()[:12]
    return Understanding(load_venues(), Network.load(path), version)


def respelt(venues: Venues, act: Act) -> Act:
    """An act with its value in the database's spelling: "moderately priced" becomes "moderate"."""
    if act.slot in (
        "area",
        "price range",
        "stars",
        "type",
        "entrance fee",
        "choice",
        "book people",
        "book stay",
    ):
        claims = find_claims(venues, act.value)
        if len(claims) == 1 and claims[0].kind == act.slot:
            return act._replace(value=claims[0].value)
    return act._replace(value=venues.canonical(act.domain, act.slot, act.value))

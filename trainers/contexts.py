"""A corpus's dialogue, as the conversations that its replies answered."""

from collections.abc import Iterable, Iterator

from luster.types import Conversation, Exchange, Turn


def contexts(exchanges: Iterable[Exchange], seed: int = 0) -> Iterator[tuple[Conversation, Turn]]:
    conversation = Conversation(seed=seed)
    for exchange in exchanges:
        conversation = conversation.with_user(exchange.user)
        yield conversation, exchange.turn
        conversation = conversation.with_turn(exchange.turn)

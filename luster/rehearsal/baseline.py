"""How long the same raters would wait if plain `generate` wrote their replies one at a time.

Really serving them so would take ten times as long as the rehearsal. So `generate` is timed on some of the
rehearsal's own conversations, and the queue is worked out from those times. Every doubt goes its way: it has
the machine to itself, keeps a conversation's cache between turns, and is spared HTTP, the database, the fact
check and the crash. A rater who waits sends nothing, so it also gets fewer messages a minute.
"""

import heapq
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from feedback_db import Comparison
from luster.baseline.generate import Generate
from luster.baseline.turns import carried, turn_job
from luster.feedback import conversation_of
from luster.model.backbone import load_merged, placed
from luster.model.checkpoints import Checkpoint
from luster.types import Conversation, State


def reply_seconds(checkpoint: Checkpoint, comparisons: Sequence[Comparison], count: int) -> list[float]:
    """The time that `generate` takes for each of the first `count` replies of a system."""
    model, vocabulary = load_merged(checkpoint)
    generate = Generate(placed(model), vocabulary, batch_size=1)
    generate([turn_job(vocabulary, checkpoint.steps, Conversation().with_user("Hello."), {})])  # warms up

    def timed() -> Iterator[float]:
        for comparison in comparisons:
            state: State = {}
            contexts = comparison.contexts()
            side = "a" if comparison.system_a == checkpoint.name else "b"
            for message in (sent for sent in comparison.messages if side in sent.replies):
                job = turn_job(vocabulary, checkpoint.steps, conversation_of(contexts[message.id]), state)
                began = time.perf_counter()
                [transcript] = generate([job])
                yield time.perf_counter() - began
                state = carried(state, transcript.result)

    return list(islice(timed(), count))


def waits_in_turn(thinking: Sequence[Sequence[float]], services: Sequence[float]) -> list[float]:
    """Each message's wait at one server, first come first served.

    `thinking` has each rater's pause before each message. Messages take `services` seconds, in rotation.
    """
    arrivals = sorted((pauses[0], rater, 0) for rater, pauses in enumerate(thinking))
    waits, free_at, service = [], 0.0, cycle(services)
    while arrivals:
        sent_at, rater, number = heapq.heappop(arrivals)
        free_at = max(free_at, sent_at) + next(service)
        waits.append(free_at - sent_at)
        if number + 1 < len(thinking[rater]):
            heapq.heappush(arrivals, (free_at + thinking[rater][number + 1], rater, number + 1))
    return waits

"""What the reward model sees of a reply. Names are written to be shown to people."""

import math
import re
from collections.abc import Iterable

from luster.judges.features import overlap, phrases_of, words_of
from luster.types import Conversation, Turn

# A feature's size is its prior: the many narrow ones must earn their weight against the few broad ones.
STYLE, WORD, PHRASE, PAIRING = 1.0, 0.5, 0.25, 0.3
CONTEXT = "context: "  # marks what is the same for every reply to a message
PAIRED_WORDS = 16  # of each side, so that a long message cannot make millions of pairs


def reply_features(conversation: Conversation, turn: Turn) -> dict[str, float]:
    """From the text alone when that is all there is, as in imported labels."""
    words = words_of(turn.response)
    asked = words_of(conversation.messages[-1].content)
    earlier = [words_of(message.content) for message in conversation.messages if message.role == "assistant"]
    phrases = phrases_of(words)
    features = {
        "length": 2 * math.log1p(len(words)),
        "length in characters": math.log1p(len(turn.response)),
        "number of sentences": 2 * math.log1p(len(re.findall(r"[.?!]+(?:\s|$)", turn.response))),
        "repeats itself": 3 * (1 - len(set(phrases)) / len(phrases)),
        "repeats an earlier reply": max((overlap(words, reply) for reply in earlier), default=0.0),
        "echoes the user": overlap(words, asked),
        f"{CONTEXT}lateness": math.log1p(len(earlier)),
    }

    def add(size: float, names: Iterable[str]) -> None:
        features.update(dict.fromkeys(names, size))

    add(STYLE, (f'has "{mark}"' for mark in "?!" if mark in words))
    add(STYLE, (f'ends in "{mark}"' for mark in ".?!" if words[-1:] == [mark]))
    add(WORD, (f'says "{word}"' for word in words if word not in "?!"))
    add(PHRASE, (f'says "{phrase}"' for phrase in phrases))
    # Lets a rating be explained by the message, and not blamed on the reply.
    add(PHRASE, (CONTEXT + word for word in asked))
    heard, said = (list(dict.fromkeys(side))[:PAIRED_WORDS] for side in (asked, words))
    add(
        PAIRING / math.sqrt(len(heard) or 1),
        (f'says "{word}" after "{cue}"' for word in said for cue in heard),
    )
    add(WORD, (f"acts: {act.intent}" for act in turn.actions or ()))
    add(PHRASE, (f"acts: {act.intent} {act.slot}" for act in turn.actions or () if act.slot))
    if turn.conduct:
        add(WORD, [f"is {turn.conduct}"])
    if turn.conduct and turn.emotion:
        add(WORD, [f"is {turn.conduct} when the user is {turn.emotion}"])
    return features

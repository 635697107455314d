"""Guesses at a walk's next tokens, which the model then checks in one pass. They never change an answer.

A guess comes from the Ask, from the last time that the same tokens appeared in the conversation, or from
what followed them in earlier jobs. How often each kind is right is counted as the engine runs.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from luster.model.script import Ask
from luster.model.walk import Trie, Walk

_LONGEST_DRAFT = 64
_MATCHES = (6, 3, 2, 1)  # how many tokens are looked up, longest first
_LOOK_BACK = 1024
_REMEMBERED = 200_000


class Guess(NamedTuple):
    token: int
    source: Hashable  # None for a cue or a forced token
    in_text: bool  # whether checking it may need logits over the whole vocabulary


class Draft(NamedTuple):
    tokens: list[int]  # worth reading
    guesses: list[Guess]  # those, and one more that was not, so that a source can prove itself


class Drafter:
    """Token sequences are held as strings, a character for a token, which Python searches and hashes fast."""

    def __init__(self) -> None:
        self._followers: dict[str, tuple[str, int, int]] = {}  # the usual next token, its lead, times seen
        self._records: dict[Hashable, tuple[float, float]] = {}  # hits and tries

    def draft(self, walk: Walk[Any], least_chance: float, room: int) -> Draft:
        draft, chance = Draft([], []), 1.0
        for guess in self._guesses(walk):
            draft.guesses.append(guess)
            chance *= self._chance(guess.source)
            if chance < least_chance or len(draft.tokens) >= min(room, _LONGEST_DRAFT):
                break
            draft.tokens.append(guess.token)
        return draft

    def check(self, draft: Draft, actual: Sequence[int]) -> None:
        for guess, token in zip(draft.guesses, actual, strict=False):
            if guess.source:
                hits, tries = self._records.get(guess.source, (0, 0))
                self._records[guess.source] = (hits + (guess.token == token), tries + 1)
            if guess.token != token:
                break

    def learn(self, tokens: Sequence[int], start: int) -> None:
        if len(self._followers) > _REMEMBERED:
            self._followers = {key: entry for key, entry in self._followers.items() if entry[2] > 2}
            if len(self._followers) > _REMEMBERED // 2:
                self._followers.clear()
        text = _text(tokens[start:])
        for end, token in enumerate(text):
            for length in _MATCHES:
                if length <= end:
                    key = text[end - length : end]
                    usual, lead, seen = self._followers.get(key, (token, 0, 0))
                    if usual == token or lead <= 1:
                        self._followers[key] = (token, lead + 1 if usual == token else 1, seen + 1)
                    else:
                        self._followers[key] = (usual, lead - 1, seen + 1)

    def _chance(self, source: Any) -> float:
        if source is None:
            return 1.0
        hits, tries = self._records.get(source, (0, 0))
        return (hits + 1.2) / (tries + 2)

    def _guesses(self, walk: Walk[Any]) -> Iterator[Guess]:
        """The rest of the form as the walk would lay it out, and then whatever usually follows."""
        vocabulary, text = walk.vocabulary, _text(walk.tokens[-_LOOK_BACK:])
        answer, node = walk.tokens[walk.answer_start :], walk.node
        for index, ask in enumerate(walk.asks):
            if index:
                cue = vocabulary.encode(ask.cue)
                yield from (Guess(token, None, False) for token in cue)
                text, answer, node = text + _text(cue), [], walk.trie(ask) if ask.options else None
            expected = [] if ask.guess is None else list(vocabulary.answer(ask, ask.guess))
            while node.branches if node else answer[-1:] != [vocabulary.end]:
                if node and len(node.branches) == 1:
                    guess = Guess(next(iter(node.branches)), None, False)
                elif not node and len(answer) >= ask.limit:
                    guess = Guess(vocabulary.end, None, False)
                else:
                    on_course = len(answer) < len(expected) and answer == expected[: len(answer)]
                    given = [(expected[len(answer)], ("ask", ask.topic, bool(answer)))] if on_course else []
                    guess = self._likeliest(text, ask, node, given)
                yield guess
                text, node = text + chr(guess.token), node and node.branches[guess.token]
                answer.append(guess.token)
        while True:
            yield (guess := self._likeliest(text, None, None, []))
            text += chr(guess.token)

    def _likeliest(
        self, text: str, ask: Ask | None, node: Trie | None, found: list[tuple[int, Any]]
    ) -> Guess:
        for length in _MATCHES:
            entry = self._followers.get(text[-length:])
            if entry and (not node or ord(entry[0]) in node.branches):
                token, lead, seen = entry
                found.append((ord(token), ("earlier", length, min(seen, 8).bit_length(), 3 * lead // seen)))
                break
        for length in () if node else _MATCHES:
            if (at := text.rfind(text[-length:], 0, -1)) >= 0 and len(text) > length:
                found.append((ord(text[at + length]), ("context", length)))
                break
        step = ask and ask.step
        guesses = [
            Guess(token, (step, source, sum(other == token for other, _ in found)), not node)
            for token, source in found
            if not node or token in node.branches
        ]
        blind = Guess(next(iter(node.branches)) if node else 0, (step, "blind"), not node)
        return max(guesses, key=lambda guess: self._chance(guess.source), default=blind)


def _text(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))

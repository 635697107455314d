"""trl's conversational data sets: preference pairs in, and preference, KTO and SFT rows out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, model_validator

from feedback_db.formats.full import ComparisonEntry, LabelEntry, MessageEntry, ReplyEntry, answered
from feedback_db.formats.lines import Line, at_line
from feedback_db.records import Json, Side, StoreError, Utterance
from feedback_db.rows import now
from feedback_db.snapshot import Answer, Snapshot

GOOD_FROM, BAD_UP_TO = 3.5, 2.5  # mean ratings that round to 4 or 5, and to 1 or 2


class ChatMessage(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class Chat(BaseModel):
    messages: list[ChatMessage]


class _Pair(BaseModel):
    chosen: list[ChatMessage]
    rejected: list[ChatMessage]
    prompt: list[ChatMessage] = []
    plain_prompt: str = ""
    conversation: Any = None  # its key, if the row was exported from here

    @model_validator(mode="before")
    @classmethod
    def _as_messages(cls, row: Any) -> Any:
        if not isinstance(row := _lowered(row), dict):
            return row
        if isinstance(row.get("prompt"), str | None):
            row["plain_prompt"] = row.pop("prompt", None) or ""
        for part in row.keys() & {"prompt", "chosen", "rejected"}:
            if isinstance(row[part], list):
                row[part] = list(map(_lowered, row[part]))
            elif isinstance(row[part], str):
                row[part] = [{"role": "assistant", "content": row[part].strip()}]
        return row

    def opening(self) -> list[ChatMessage]:
        """What comes before both sides. Sides that are whole conversations already hold their prompt."""
        if self.plain_prompt and all(message.role == "assistant" for message in self.chosen):
            return [ChatMessage(role="user", content=self.plain_prompt)]
        length = len(self.prompt)
        return [] if self.prompt == self.chosen[:length] == self.rejected[:length] else self.prompt


def _lowered(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    fields = {key.lower(): value for key, value in fields.items()}
    return fields | {"role": role.lower()} if isinstance(role := fields.get("role"), str) else fields


def read(lines: Iterable[Line], source: str, skipped: Counter[str]) -> Iterator[tuple[int, ComparisonEntry]]:
    for number, text in lines:
        with at_line(number):
            pair = _Pair.model_validate_json(text)
            if pair.chosen == pair.rejected:
                skipped["pairs whose two sides are identical"] += 1
                continue
            entry = _comparison(pair.opening() + pair.chosen, pair.opening() + pair.rejected, source)
        entry.key = pair.conversation if isinstance(pair.conversation, str) else ""
        yield number, entry


def _comparison(chosen: list[ChatMessage], rejected: list[ChatMessage], source: str) -> ComparisonEntry:
    """Sides that part at their last reply are a vote on it; sides that part earlier are two chats."""
    shared = chosen[: _shared_length(chosen[:-1], rejected[:-1])]
    asked = [position for position, message in enumerate(shared) if message.role == "user"]
    if not asked:
        raise StoreError("chosen and rejected must answer the same user message, and they share none.")
    opening = [(message.role, message.content) for message in shared[: asked[-1]]]
    a, b = _chat(chosen[asked[-1] :], "a"), _chat(rejected[asked[-1] :], "b")
    one_turn = len(a) == len(b) == 1
    if one_turn:
        replies: dict[Side, ReplyEntry] = a[0].replies | b[0].replies
        messages = [MessageEntry(text=a[0].text, replies=replies, continued="a")]
    else:
        messages = a + b
    label = LabelEntry(
        kind="preference", message=0 if one_turn else None, value="a", source=source, extent=len(messages)
    )
    return ComparisonEntry(
        key="",
        changed_at=now(),
        mode="pick" if one_turn else "two_chats",
        source=source,
        opening=opening,
        messages=messages,
        labels=[label],
    )


def _chat(messages: list[ChatMessage], side: Side) -> list[MessageEntry]:
    if [message.role for message in messages] != ["user", "assistant"] * (len(messages) // 2):
        name = "chosen" if side == "a" else "rejected"
        raise StoreError(f"{name} must go on with user and assistant by turns, and end with the assistant.")
    turns = zip(messages[::2], messages[1::2], strict=True)
    return [answered(user.content, reply.content, side, thread=side) for user, reply in turns]


def _shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def preference_rows(snapshot: Snapshot, skipped: Counter[str]) -> Iterator[Json]:
    """For `DPOTrainer` and `RewardTrainer`."""
    for preference in snapshot.preferences:
        if preference.choice not in ("a", "b"):
            skipped["ties and both-bad votes"] += 1
            continue
        sides = (preference.a, preference.b) if preference.choice == "a" else (preference.b, preference.a)
        chosen, rejected = (_messages(_transcript(side[-1])) for side in sides)
        length = _shared_length(chosen[:-1], rejected[:-1])
        while length and chosen[length - 1]["role"] != "user":
            length -= 1
        if not length or chosen == rejected or not all(map(_is_one_dialogue, sides)):
            skipped["overall votes that are not between two dialogues with the same first message"] += 1
            continue
        rest = {"chosen": chosen[length:], "rejected": rejected[length:]}
        origin = {"source": preference.source, "conversation": preference.comparison}
        yield {"prompt": chosen[:length], **rest, **origin}


def kto_rows(snapshot: Snapshot, skipped: Counter[str]) -> Iterator[Json]:
    """For `KTOTrainer`: each reply that a source found good or bad, once."""
    answers = {}
    # By source and reply, then by how directly the label speaks of that reply: the most direct decides.
    scores: dict[tuple[str, int], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))

    def note(source: str, judged: Iterable[Answer], directness: int, score: int) -> None:
        for answer in judged:
            answers[answer.reply.id] = answer
            scores[source, answer.reply.id][directness].append(score)

    for rating in snapshot.ratings:
        note(rating.source, rating.answers, 0 if rating.whole_dialogue else 2, rating.score)
    for preference in snapshot.preferences:
        if not preference.whole_dialogue and preference.choice != "tie":
            note(preference.source, preference.a, 1, 5 if preference.choice == "a" else 1)
            note(preference.source, preference.b, 1, 5 if preference.choice == "b" else 1)
    for (source, reply_id), by_directness in scores.items():
        mean = fmean(by_directness[max(by_directness)])
        if BAD_UP_TO < mean < GOOD_FROM:
            skipped["replies rated neither good nor bad"] += 1
            continue
        *prompt, completion = _messages(_transcript(answers[reply_id]))
        yield {"prompt": prompt, "completion": [completion], "label": mean >= GOOD_FROM, "source": source}


def sft_rows(snapshot: Snapshot, skipped: Counter[str]) -> Iterator[Json]:
    """For `SFTTrainer`: the good replies."""
    for row in kto_rows(snapshot, skipped):
        if row.pop("label"):
            yield row
        else:
            skipped["replies found bad"] += 1


def _transcript(answer: Answer) -> tuple[Utterance, ...]:
    return (*answer.context.utterances, Utterance("assistant", answer.reply.response))


def _messages(utterances: Iterable[Utterance]) -> list[Json]:
    return [{"role": said.role, "content": said.content} for said in utterances]


def _is_one_dialogue(answers: Sequence[Answer]) -> bool:
    """False for a side in pick mode that lost a turn, because the history went on without its reply."""
    return all(
        _messages(_transcript(answer)) == _messages(following.context.utterances[:-1])
        for answer, following in pairwise(answers)
    )

"""The understanding model's training loop, and act F1."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from luster.model.hardware import best_dtype
from luster.types import Act, Conversation, Dialogue
from luster.understanding.decoding import AMENITIES
from luster.understanding.features import context, tokenize
from luster.understanding.network import UNKNOWN, Inventory, Network, padded
from luster.understanding.reader import Understanding
from luster.world.venues import Venues, load_venues
from trainers.understanding_examples import (
    Labelled,
    Span,
    corpus_messages,
    in_plain_words,
    locate,
    scripted_messages,
    tidied,
)

_HELD_OUT_EVERY = 5
_BATCH_TOKENS = 900
_LEARNING_RATE = 3e-3
_LEAST_SIGHTINGS = 3
_IGNORED = -100


class _Row(NamedTuple):
    tokens: list[tuple[str, ...]]
    context: list[str]
    spans: list[Span]
    marks: list[Act]


class _Encoded(NamedTuple):
    tokens: Tensor  # (tokens, features)
    context: list[int]
    targets: Tensor  # (tokens, 2): the tag, and the span's act
    marks: list[int]
    by_user: bool


def held_out(validation: Sequence[Dialogue]) -> list[Dialogue]:
    return list(validation[::_HELD_OUT_EVERY])


def act_scores(understanding: Understanding, dialogues: Iterable[Dialogue]) -> dict[str, dict[str, float]]:
    """Micro F1 over (intent, domain, slot, value), ignoring a value's case and spaces as ConvLab does."""

    def compared(acts: Iterable[Act], role: str) -> set[Act]:
        # The corpus gives no yes or no for the amenities in a system's turn.
        return {
            act._replace(
                value="" if role != "user" and act.slot in AMENITIES else "".join(act.value.lower().split())
            )
            for act in acts
        }

    examples = list(corpus_messages(dialogues))
    counts: dict[str, Counter[str]] = {"system": Counter(), "user": Counter()}
    for example, acts in zip(
        examples, understanding.read([Conversation(e.messages) for e in examples]), strict=True
    ):
        role = example.messages[-1].role
        found, true = compared(acts, role), compared(example.acts, role)
        counts["user" if role == "user" else "system"].update(
            turns=1, right=len(found & true), found=len(found), true=len(true)
        )
    return {
        speaker: {
            "f1": 2 * count["right"] / max(count["found"] + count["true"], 1),
            "precision": count["right"] / max(count["found"], 1),
            "recall": count["right"] / max(count["true"], 1),
            "turns": count["turns"],
        }
        for speaker, count in counts.items()
    }


def _row(venues: Venues, example: Labelled) -> _Row:
    tokens = [token.features for token in tokenize(venues, example.messages[-1].content)]
    return _Row(tokens, context(venues, example.messages), *locate(venues, example))


def _inventory(rows: Sequence[_Row]) -> Inventory:
    features = Counter(feature for row in rows for group in (*row.tokens, row.context) for feature in group)
    spans = Counter(span.act for row in rows for span in row.spans)
    marks = Counter(act for row in rows for act in row.marks)
    # The words of earlier messages only give the topic, for which the common ones are enough.
    kept = (
        name
        for name, count in features.items()
        if count >= _LEAST_SIGHTINGS * (5 if name.startswith("before") else 1)
    )
    acts = (
        sorted(act for act, count in seen.items() if count >= _LEAST_SIGHTINGS) for seen in (spans, marks)
    )
    return Inventory(sorted(kept), *acts)


def _encode(inventory: Inventory, rows: Iterable[_Row]) -> list[_Encoded]:
    spans = {act: number for number, act in enumerate(inventory.spans)}
    marks = {act: number for number, act in enumerate(inventory.marks)}
    encoded = []
    for row in rows:
        targets = [(0, _IGNORED)] * len(row.tokens)
        for first, last, act in row.spans:
            if act in spans:
                begins = 2 * inventory.slots.index(act.slot) + 1
                targets[first : last + 1] = [
                    (begins + (at > first), spans[act]) for at in range(first, last + 1)
                ]
        tokens = torch.tensor([inventory.encode(token) for token in row.tokens])
        present = [marks[act] for act in row.marks if act in marks]
        by_user = "role user" in row.context
        encoded.append(
            _Encoded(tokens, inventory.encode(row.context), torch.tensor(targets), present, by_user)
        )
    return encoded


def _batches(rows: list[_Encoded], rng: Random) -> list[list[_Encoded]]:
    by_length = defaultdict(list)
    for row in rng.sample(rows, len(rows)):
        by_length[len(row.tokens)].append(row)
    batches = [
        group[start : start + size]
        for length, group in by_length.items()
        for size in [max(1, min(96, _BATCH_TOKENS // length))]
        for start in range(0, len(group), size)
    ]
    return rng.sample(batches, len(batches))


def _loss(network: Network, batch: list[_Encoded]) -> Tensor:
    tokens, targets = (
        torch.stack(part) for part in zip(*((row.tokens, row.targets) for row in batch), strict=True)
    )
    contexts = padded([row.context for row in batch])
    # Hiding words teaches it to read a name or a phrase that it has never met.
    tokens[..., :3].masked_fill_(torch.rand(*tokens.shape[:2], 1) < 0.04, UNKNOWN)
    contexts.masked_fill_(torch.rand(contexts.shape) < 0.1, UNKNOWN)
    present = torch.zeros(len(batch), len(network.inventory.marks))
    for position, row in enumerate(batch):
        present[position, row.marks] = 1
    with torch.autocast("cpu", torch.bfloat16, enabled=best_dtype(torch.device("cpu")) == torch.bfloat16):
        scores = network(tokens, contexts)
    tags = functional.cross_entropy(scores.tags.flatten(0, 1), targets[..., 0].flatten(), reduction="sum")
    spans = functional.cross_entropy(
        scores.spans.flatten(0, 1), targets[..., 1].flatten(), reduction="sum", ignore_index=_IGNORED
    )
    marks = functional.binary_cross_entropy_with_logits(scores.marks.amax(1), present, reduction="sum")
    return (tags + 0.5 * spans + marks) / _BATCH_TOKENS


def fit(
    train: Sequence[Dialogue],
    validation: Sequence[Dialogue],
    epochs: int,
    scripted: int,
    dropout: float,
    seed: int,
) -> Network:
    venues, rng = load_venues(), Random(seed)
    torch.manual_seed(seed)
    examples = []
    for example in [*corpus_messages(train), *scripted_messages(venues, rng, scripted)]:
        reply = example.messages[-1].role == "assistant"
        examples.append(tidied(venues, example) if reply and rng.random() < 0.3 else example)
        refusal = any(act.intent == "nobook" for act in example.acts)
        if reply and example.acts and (refusal or rng.random() < 0.08):
            examples.append(in_plain_words(venues, rng, example))
    learnt = [dialogue for position, dialogue in enumerate(validation) if position % _HELD_OUT_EVERY]
    rows = [_row(venues, example) for example in tqdm(examples, "Reading", unit="turn")]
    true_rows = [_row(venues, example) for example in corpus_messages(learnt)]
    network = Network(_inventory(rows + true_rows), dropout)
    encoded, true = _encode(network.inventory, rows), _encode(network.inventory, true_rows)
    del rows, true_rows, examples

    batches = []
    for _ in range(epochs):
        # Users' turns are the easier ones, so an epoch spends its time on half of them.
        chosen = [row for row in encoded if not row.by_user or rng.random() < 0.5]
        batches += _batches(chosen + true + [row for row in true if not row.by_user], rng)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    for step, batch in enumerate(tqdm(batches, "Training", unit="step")):
        _loss(network, batch).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min((step + 1) / 50, 1 - step / len(batches))
        optimizer.step()
        optimizer.zero_grad()
    return network.eval()

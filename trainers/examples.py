"""The supervised trainer's data: which dialogue comes when, and its tokens."""

import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import accumulate, count
from typing import NamedTuple

from accelerate import Accelerator
from torch.utils.data import DataLoader

from luster.corpus.lessons import prepare
from luster.corpus.scripted import scripted_dialogue
from luster.corpus.variation import swap_facts, vary
from luster.model import turn_format
from luster.model.packed import Branch, Tree
from luster.model.steps import Steps
from luster.model.vocabulary import Vocabulary
from luster.types import Dialogue, Exchange, Message
from luster.world.venues import Venues

STEPS = ("emotion", "domain", "state", "act", "value", "conduct", "response")
# Each is under 2% of the corpus's turns, so a dialogue that has one is shown twice an epoch.
_RARE_EMOTIONS = {"fearful", "dissatisfied", "abusive", "excited"}
_WINDOW_STEPS = 12
_CORRECTION_SHOWINGS = 4  # in an epoch: they are few, and each is a mistake that the system made


class Target(NamedTuple):
    source: int  # the branch token, counted across the tree, whose hidden state predicts it
    token: int
    step: int  # in STEPS
    turn: int


class Example(NamedTuple):
    tree: Tree
    targets: list[Target]


def render(
    dialogue: Dialogue, vocabulary: Vocabulary, steps: Steps, paper_mode: bool, longest: int
) -> Example:
    """A prepared dialogue as one tree. Turns that would pass `longest` tokens are left out."""
    remembers = steps.kind != "modular"  # a generator reads the last message alone
    trunk, branches, targets, offset = list(vocabulary.prefix([])), list[Branch](), list[Target](), 0
    for exchange in dialogue.exchanges:
        user, system = turn_format.history(
            [Message("user", exchange.user), Message("assistant", exchange.turn.response)]
        )
        tokens, wanted, turn = list[int](), list[Target](), len(branches)
        (trunk if remembers else tokens).extend(vocabulary.encode(user))
        for ask, text in turn_format.taught(exchange.turn, steps, paper_mode):
            tokens += vocabulary.encode(ask.cue)
            for token in vocabulary.answer(ask, text):
                if ask.step in STEPS and len(ask.options) != 1:
                    wanted.append(Target(offset + len(tokens) - 1, token, STEPS.index(ask.step), turn))
                tokens.append(token)
        if len(trunk) + len(tokens) > longest:
            break
        if wanted:
            branches.append(Branch(len(trunk), tokens[:-1]))  # the last token predicts nothing
            targets += wanted
            offset += len(tokens) - 1
        trunk += vocabulary.encode(system) if remembers else ()
    return Example(Tree(trunk, branches), targets)


def pieces(example: Example, most_tokens: int) -> Iterator[Example]:
    """The same targets in trees of at most so many tokens, or of one turn. Each repeats its history."""
    (trunk, branches), first = example.tree, 0
    starts = [0, *accumulate(len(branch.tokens) for branch in branches)]
    for end in range(1, len(branches) + 1):
        if end == len(branches) or branches[end].fork + starts[end + 1] - starts[first] > most_tokens:
            targets = [
                target._replace(source=target.source - starts[first], turn=target.turn - first)
                for target in example.targets
                if first <= target.turn < end
            ]
            yield Example(Tree(trunk[: branches[end - 1].fork], branches[first:end]), targets)
            first = end


def _without_reply(exchange: Exchange) -> Exchange:
    return replace(exchange, turn=replace(exchange.turn, actions=None))


@dataclass(eq=False)
class Curriculum:
    """An endless sequence of examples, each fixed by the seed and its number, so that a run can resume."""

    dialogues: Sequence[Dialogue]
    venues: Venues
    vocabulary: Vocabulary
    steps: Steps
    paper_mode: bool
    scripted_share: float
    reply_share: float
    longest: int
    seed: int
    corrections: Sequence[Dialogue] = ()  # already prepared

    def __post_init__(self) -> None:
        # A corpus dialogue's number, a correction, or None for a scripted dialogue.
        self._epoch: list[int | Dialogue | None] = [*range(len(self.dialogues))]
        self._epoch += [*self.corrections] * _CORRECTION_SHOWINGS
        if not self.paper_mode:
            emotions = (
                {exchange.turn.emotion for exchange in dialogue.exchanges} for dialogue in self.dialogues
            )
            self._epoch += [at for at, felt in enumerate(emotions) if felt & _RARE_EMOTIONS]
            self._epoch += [None] * round(len(self._epoch) * self.scripted_share / (1 - self.scripted_share))
        self._order = lru_cache(maxsize=2)(self._shuffled)
        self._prepared = cache(lambda at: prepare(self.venues, self.dialogues[at], self.paper_mode))

    @property
    def epoch_length(self) -> int:
        return len(self._epoch)

    def _shuffled(self, epoch: int) -> list[int | Dialogue | None]:
        return random.Random(f"{self.seed} epoch {epoch}").sample(self._epoch, len(self._epoch))

    def dialogue(self, number: int) -> Dialogue:
        epoch, place = divmod(number, self.epoch_length)
        rng, at = random.Random(f"{self.seed} example {number}"), self._order(epoch)[place]
        if at is None:
            return swap_facts(scripted_dialogue(self.venues, rng), self.venues, rng)
        if isinstance(at, Dialogue):
            return at
        if self.paper_mode:
            return self._prepared(at)
        # A reply is two thirds of a turn's tokens, and is learned long before the state is.
        varied = vary(self._prepared(at), self.venues, rng)
        kept = [e if rng.random() < self.reply_share else _without_reply(e) for e in varied.exchanges]
        return replace(varied, exchanges=tuple(kept))

    def __getitem__(self, number: int) -> Example:
        return self.example(self.dialogue(number))

    def batches(self, first: int, size: int, accelerator: Accelerator) -> Iterator[list[Example]]:
        """This process's part of each step, after the `first` examples."""
        processes = accelerator.num_processes
        step = size * processes
        # Processes wait for one another, so each step takes examples of like size from a window.
        window = step * (_WINDOW_STEPS if processes > 1 else 1)
        numbers = (range(start, start + window) for start in count(first - first % window, window))
        # A GPU learns from dialogues faster than one core prepares them.
        spare = (os.cpu_count() or 1) // processes - 1 if accelerator.device.type == "cuda" else 0
        workers = {"num_workers": min(12, spare), "multiprocessing_context": "fork"}
        forking = workers if spare > 0 and hasattr(os, "fork") else {}
        done = first % window // step
        for examples in DataLoader(self, batch_sampler=numbers, collate_fn=list, **forking):  # type: ignore[arg-type]
            examples.sort(key=lambda example: example.tree.size)
            steps = [examples[start : start + step] for start in range(0, window, step)]
            random.Random(examples[0].tree.size).shuffle(steps)
            yield from (part[accelerator.process_index :: processes] for part in steps[done:])
            done = 0

    def example(self, prepared: Dialogue) -> Example:
        return render(prepared, self.vocabulary, self.steps, self.paper_mode, self.longest)

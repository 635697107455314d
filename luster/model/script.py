"""How the turn format talks to whatever runs it.

A script is a generator. It yields a form, which is a tuple of Asks whose cues do not depend on one
another's answers, and is sent their Answers. A decoder answers from a model and a teacher from labels,
so both lay out the very same tokens.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Ask:
    """A cue, then one of `options`, or else free text that ends with the end-of-sequence token."""

    step: str  # "emotion", "domain", "state", "act", "value", "conduct" or "response"
    cue: str
    options: tuple[str, ...] = ()  # none is a prefix of another
    limit: int = 0  # free text is ended after this many tokens
    temperature: float = 0.0
    guess: str | None = None  # a likely answer, which may change the speed and nothing else
    topic: str = ""  # the slot or act that is asked about
    on_text: Callable[[str], None] | None = None  # hears the free text so far, as it grows


@dataclass(frozen=True)
class Answer:
    text: str  # the option, or the free text without its end token
    # At temperature 1, for the chosen option and every other that the model's choices told apart.
    probabilities: dict[str, float] = field(default_factory=dict)


Script = Generator[tuple[Ask, ...], tuple[Answer, ...], Result]


class Decision(NamedTuple):
    """A token that the model chose, and the distribution that it was chosen from."""

    position: int  # of the token in `Transcript.tokens`
    step: str
    allowed: tuple[int, ...] | None  # None in free text: any token but `Vocabulary.banned`
    temperature: float
    log_probability: float  # under that mask and temperature; a greedy choice may leave it as NaN


@dataclass(frozen=True)
class Job(Generic[Result]):
    prefix: tuple[int, ...]
    script: Script[Result]
    seed: int = 0


@dataclass(frozen=True)
class Transcript(Generic[Result]):
    result: Result
    tokens: tuple[int, ...]  # the job's prefix, then every cue and answer
    decisions: tuple[Decision, ...]

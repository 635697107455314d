"""What the owner decides about a study, and the file that it can be written in."""

import re
import tomllib
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomlkit
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator, model_validator

from feedback_db.records import CorrectionKind
from luster.types import LusterError
from luster.world.goals import GoalSet

MAX_FILE_BYTES = 100_000
MAX_COMPARISONS = 10_000  # in one study
MAX_ROUNDS = 30  # messages that a rater can send to one system in one comparison

CONSENT = """\
This is a research study of computer programs that help with bookings and information. You will be asked \
for your opinion of their replies. They can be wrong or odd, and no booking is real.

What you type and the answers that you give are stored with your participant ID. They may be read by \
researchers and other raters, used to train such programs, and published without that ID. Do not type \
anything personal.

Taking part is voluntary, and you can stop at any time. To have your data erased, ask whoever invited you."""

Asked = Literal["satisfaction", "reply_satisfaction", "felt", "goal_met", "fluency", "comment"]


def _word(value: Any) -> Any:
    """People write "Two chats" or "goal-met"."""
    return re.sub(r"[\s-]+", "_", value.strip().lower()) if isinstance(value, str) else value


def _items(value: Any) -> Any:
    """People write a list as one string."""
    return (
        [item.strip() for item in re.split("[,;]", value) if item.strip()]
        if isinstance(value, str)
        else value
    )


_WORD, _ITEMS = BeforeValidator(_word), BeforeValidator(_items)


def _count(default: int, least: int, most: int, description: str) -> Any:
    return Field(default=default, ge=least, le=most, description=description)


class Settings(BaseModel, extra="forbid", frozen=True, str_strip_whitespace=True):
    """The descriptions are the comments of the template and the hints of the Studies page."""

    name: str = Field(description="Letters, digits, dots, dashes and underscores.")
    mode: Annotated[Literal["two_chats", "pick", "annotation"], _WORD] = Field(
        default="two_chats", description="Two chats, pick a reply, or annotation."
    )
    systems: Annotated[list[str], _ITEMS] = Field(
        default=[], max_length=20, description="Two or more. Every pair of them meets equally often."
    )
    raters: int = _count(50, 1, 5000, "Excluded ones are replaced.")
    comparisons: int = _count(4, 1, 100, "For each rater.")
    goals: int = _count(20, 1, 500, "How many different goal cards.")
    goal_set: Annotated[GoalSet, _WORD] = Field(
        default="evaluation", description="Choose training if you will train on the labels."
    )
    tasks_per_goal: int = _count(2, 1, 3, "The most that one goal card asks for.")
    questions: Annotated[list[Annotated[Asked, _WORD]], _ITEMS] = Field(
        default=["satisfaction", "goal_met"], description="Asked beside the vote."
    )
    consent: str = Field(
        default=CONSENT, min_length=1, max_length=20_000, description="Shown first, as plain text."
    )
    instructions: str = Field(default="", max_length=5000, description="Added to the standard ones.")
    platform: Annotated[Literal["none", "prolific", "mturk"], _WORD] = Field(
        default="none", description="With a platform, every rater needs a participant ID."
    )
    completion_code: str = Field(
        default="", description="One for everyone, as Prolific has. Empty gives each their own."
    )
    reveal: Annotated[Literal["end", "each", "never"], _WORD] = Field(
        default="end", description="When a rater is told which system was which."
    )
    min_messages: int = _count(2, 1, MAX_ROUNDS, "To each system, before the questions.")
    attention_checks: int = _count(0, 0, 10, "For each rater. Failing one excludes them.")
    min_seconds: int = _count(0, 0, 3600, "A rater whose median comparison is faster is excluded.")
    abandon_minutes: int = _count(60, 1, 100_000, "After this long away, a rater's place can go to another.")
    conversations: Annotated[list[str], _ITEMS] = Field(
        default=[], description="Annotation: The studies or sources whose conversations are shown."
    )
    raters_per_item: int = _count(3, 1, 100, "Annotation: How many label each one.")
    corrections: Annotated[list[Annotated[CorrectionKind, _WORD]], _ITEMS] = Field(
        default=[], description="Annotation: What raters can correct, after they have voted."
    )
    seed: int = _count(0, 0, 2**31, "Fixes the goals and the order.")

    @field_validator("*", mode="before")
    @classmethod
    def _unless_boolean(cls, value: Any) -> Any:
        return str(value).lower() if isinstance(value, bool) else value  # or true would be the number 1

    @model_validator(mode="after")
    def _require_coherent(self) -> Self:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", self.name, re.ASCII):
            raise ValueError("name: use 1 to 64 English letters, digits, dots, dashes and underscores")
        if not re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9-]{0,63})?", self.completion_code):
            raise ValueError("completion_code: use up to 64 letters, digits and dashes")
        if self.raters * self.comparisons > MAX_COMPARISONS:
            raise ValueError(f"raters: a study holds at most {MAX_COMPARISONS:,} comparisons in all")
        if self.mode == "annotation":
            if self.systems:
                raise ValueError("systems: an annotation study shows stored conversations, so it takes none")
            if not self.conversations:
                raise ValueError("conversations: name the studies or sources to annotate")
            if self.raters_per_item > self.raters:
                raise ValueError(f"raters_per_item: {self.raters_per_item} is more than the study's raters")
        elif len(set(self.systems)) < max(2, len(self.systems)):
            raise ValueError("systems: name two or more, each once")
        elif self.goals < self.comparisons:
            raise ValueError(f"goals: a rater needs {self.comparisons}, one for each comparison")
        elif self.corrections or self.conversations:
            raise ValueError(
                f"{'corrections' if self.corrections else 'conversations'}: needs mode annotation"
            )
        return self


def checked(fields: dict[str, Any]) -> Settings:
    """An error begins with the name of the setting."""
    try:
        return Settings.model_validate({_word(key): value for key, value in fields.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:
            key, _, cause = str(fault["ctx"]["error"]).partition(": ")
        elif fault["type"] == "extra_forbidden":
            key, cause = str(fault["loc"][0]), "there is no such setting"
            if alike := get_close_matches(key, Settings.model_fields, 1):
                cause += f". The nearest is {alike[0]}"
        else:
            key, cause = str(fault["loc"][0]), f"{fault['msg'].lower()}, not {fault['input']!r:.40}"
        raise LusterError(f"{key}: {cause}.") from error


def read_settings(
    path: Path, overrides: dict[str, Any], resolve: Callable[[Settings], Settings] = lambda given: given
) -> Settings:
    """A TOML file. The study is named after it, unless it gives a name. `resolve` may find more faults."""
    lines: dict[str, int] = {}  # where each setting stands
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LusterError(f"it is over the limit of {MAX_FILE_BYTES:,} bytes.")
        text = path.read_text(encoding="utf-8-sig")
        written, fields = tomllib.loads(text), {}
        keys = [line.partition("=")[0].strip(" \t\"'[]") for line in text.split("\n")]
        for key, value in written.items():
            if key in keys and _word(key) not in map(_word, overrides):
                lines[_word(key)] = keys.index(key) + 1
            if _word(key) in fields:
                raise LusterError(f"{_word(key)}: it is set twice.")
            fields[_word(key)] = value
        return resolve(checked({"name": path.stem} | fields | overrides))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LusterError(
            f"{path.name}: line {line}: it is not UTF-8 text. Save the file as UTF-8."
        ) from error
    except tomllib.TOMLDecodeError as error:
        hint = 'Each line is like mode = "pick", with straight quotes, or starts with #.'
        raise LusterError(f"{path.name}: {error}. {hint}") from error
    except LusterError as error:
        key = str(error).partition(":")[0]
        place = f"line {lines[key]}: " if key in lines else ""
        raise LusterError(f"{path.name}: {place}{error}") from error


def as_toml(settings: Settings) -> str:
    document = tomlkit.document()
    for key, value in settings.model_dump().items():
        document.add(tomlkit.comment(str(Settings.model_fields[key].description)))
        document.add(key, tomlkit.string(value, multiline="\n" in value) if isinstance(value, str) else value)
    return tomlkit.dumps(document)

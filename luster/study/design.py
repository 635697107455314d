"""A study's life: a draft, a look at how alike its systems are, opening, which freezes it, and closing."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from random import Random
from typing import Literal

from feedback_db import Store
from feedback_db.records import Json
from feedback_db.studies import Studies, StudyRecord
from luster.study import plans
from luster.study.questions import questions_on
from luster.study.settings import MAX_ROUNDS, Settings, checked
from luster.systems.registry import find_system, system_id, system_names
from luster.types import LusterError, System, finished_turns
from luster.world.goals import draw_goals
from luster.world.venues import load_venues

_PREVIEW_GOALS, _PREVIEW_TURNS = 10, 4
_PROLIFIC_QUERY = "?PROLIFIC_PID={{%PROLIFIC_PID%}}"  # Prolific fills it in for each participant


@dataclass(frozen=True)
class Study:
    record: StudyRecord
    settings: Settings

    @classmethod
    def of(cls, record: StudyRecord) -> "Study":
        return cls(record, Settings.model_validate(record.settings))

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def status(self) -> Literal["draft", "open", "closed"]:
        return "closed" if self.record.closed_at else "open" if self.record.opened_at else "draft"

    @property
    def path(self) -> str:
        return f"/rate/{self.record.link}"

    def link(self, address: str) -> str:
        """What to send, or to paste into the platform."""
        return address + self.path + (_PROLIFIC_QUERY if self.settings.platform == "prolific" else "")

    @property
    def checkpoints(self) -> dict[str, str]:
        """Each system's `name@hash` at opening."""
        return self.record.plan["checkpoints"] if self.record.plan else {}

    def steps(self, seat: int) -> plans.Seat:
        assert self.record.plan
        return [plans.Step(*step) for step in self.record.plan["seats"][seat]]

    def items(self, seat: int) -> set[int]:
        """The stored comparisons that a seat annotates."""
        return {step.item for step in self.steps(seat) if step.kind in ("rate", "correct")}

    def goal(self, step: plans.Step) -> Json:
        assert self.record.plan
        return self.record.plan["goals"][step.item]

    @property
    def likeness(self) -> list[Json]:
        """For each pair, how many of its replies were `identical` `of` how many. Empty until measured."""
        return self.record.preview["pairs"] if self.record.preview else []

    @property
    def warning(self) -> str:
        if self.status == "draft" and any(2 * pair["identical"] >= pair["of"] for pair in self.likeness):
            return "With half or more of the replies identical, raters will have little to choose between."
        return ""


def find(store: Store, name: str) -> Study:
    return Study.of(Studies(store).named(name))


def all_studies(store: Store) -> list[Study]:
    return [Study.of(record) for record in Studies(store).all()]


def resolved(store: Store, settings: Settings) -> Settings:
    """With its systems and conversations spelt as they are here. An error begins with the setting's name."""
    origins = Studies(store).origins()
    systems, conversations = _spelt(settings.systems, system_names()), _spelt(settings.conversations, origins)
    for name in systems:
        try:
            find_system(name)
        except LusterError as error:
            raise LusterError(f"systems: {error}") from error
    if unknown := [name for name in conversations if name not in origins]:
        known = ", ".join(origins) or "none"
        raise LusterError(
            f"conversations: no study or source called {unknown[0]} has any. These do: {known}."
        )
    return checked(settings.model_dump() | {"systems": systems, "conversations": conversations})


def _spelt(names: list[str], known: list[str]) -> list[str]:
    by_letters = {name.casefold(): name for name in known}
    return [name if name in known else by_letters.get(name.casefold(), name) for name in names]


def create(store: Store, settings: Settings, replace: bool = False) -> Study:
    """`replace` changes the settings of a draft of that name."""
    studies, settings = Studies(store), resolved(store, settings)
    if settings.mode == "annotation":
        _items(studies, settings)
    with studies.writing():
        old = next((study for study in all_studies(store) if study.name == settings.name), None)
        if replace and old:
            studies.revise(settings.name, settings.model_dump())
            if old.settings.systems != settings.systems:
                studies.save_preview(settings.name, {})
        else:
            studies.add(settings.name, settings.model_dump())
    return find(store, settings.name)


def needs_preview(study: Study) -> bool:
    """Whether it is a draft whose systems, as they are now, have not been compared."""
    if study.status != "draft" or not study.settings.systems:
        return False
    return (study.record.preview or {}).get("checkpoints") != _identities(study.settings)


def preview(store: Store, study: Study, load: Callable[[str], System]) -> Study:
    """Every system answers the same simulated conversations, and they take turns to carry them on."""
    from luster.simulator.episodes import advance, begin

    checkpoints = _identities(study.settings)
    systems = {name: load(pinned) for name, pinned in checkpoints.items()}
    replies: dict[str, list[str]] = {name: [] for name in systems}
    episodes = [begin(goal) for goal in draw_goals(load_venues(), "development", _PREVIEW_GOALS)]
    for number in range(_PREVIEW_TURNS):
        conversations = [episode.conversation for episode in episodes]
        answers = [finished_turns(system, conversations) for system in systems.values()]
        for name, turns in zip(systems, answers, strict=True):
            replies[name] += [turn.response for turn in turns]
        kept = [answers[(number + place) % len(answers)][place] for place in range(len(episodes))]
        if not (episodes := [episode for episode in advance(episodes, kept) if not episode.done]):
            break
    pairs = [
        {"systems": [a, b], "identical": sum(map(str.__eq__, replies[a], replies[b])), "of": len(replies[a])}
        for a, b in combinations(systems, 2)
    ]
    Studies(store).save_preview(study.name, {"checkpoints": checkpoints, "pairs": pairs})
    return find(store, study.name)


def open_study(store: Store, name: str) -> Study:
    """Freeze a draft and let raters in. A closed study goes on as it was frozen."""
    studies, study = Studies(store), find(store, name)
    if study.status == "draft":
        plan = _plan(studies, study.settings)
        with studies.writing():
            if find(store, name).settings != study.settings:
                raise LusterError(f"{name} was changed while it was being opened. Open it again.")
            studies.freeze(name, plan)
    else:
        studies.set_closed(name, False)
    return find(store, name)


def close_study(store: Store, name: str) -> None:
    """Nobody new gets in. Those who have begun can finish."""
    if find(store, name).status == "draft":
        raise LusterError(f"{name} has not been opened.")
    Studies(store).set_closed(name, True)


def _identities(settings: Settings) -> dict[str, str]:
    return {name: system_id(name) for name in settings.systems}


def _plan(studies: Studies, settings: Settings) -> Json:
    if settings.mode == "annotation":
        return {"checkpoints": {}, "seats": plans.annotation_seats(settings, _items(studies, settings))}
    goals = [goal.to_json() for goal in plans.study_goals(settings)]
    return {"checkpoints": _identities(settings), "goals": goals, "seats": plans.chat_seats(settings)}


def _items(studies: Studies, settings: Settings) -> list[list[plans.Step]]:
    """The steps on each of a seeded sample of the conversations about which there is something to ask."""
    stored = studies.conversations(settings.conversations, 2 * MAX_ROUNDS)
    Random(settings.seed).shuffle(stored)
    items, needed = [], plans.items_needed(settings)
    for comparison_id in stored:
        comparison = studies.comparison(comparison_id)
        # Internals can tell the systems apart, so corrections come after the vote.
        steps = [plans.Step("rate", item=comparison_id), plans.Step("correct", item=comparison_id)]
        if asking := [step for step in steps if comparison and questions_on(comparison, settings, step)]:
            items.append(asking)
        if len(items) == needed:
            return items
    raise LusterError(
        f"conversations: the study needs {needed:,}, and {', '.join(settings.conversations)} has "
        f"{len(items):,} to ask about. Lower raters or comparisons, or raise raters_per_item."
    )

"""Plays systems against the simulated user, keeping each finished dialogue so that a run can resume."""

import hashlib
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from tqdm import tqdm

from luster.endpoints import EndpointError
from luster.evaluation.refereeing import referee
from luster.home import home
from luster.progress import progress
from luster.simulator import user
from luster.simulator.episodes import Answerer, Episode, play
from luster.systems.registry import load_system
from luster.systems.rules import RULES, follow_rules
from luster.types import GREEDY, LusterError, Sampling, System, Turn
from luster.world.goals import Goal, GoalSet, draw_goals
from luster.world.referee import Verdict
from luster.world.venues import load_venues

_IN_FLIGHT = 96  # the engine is at its fastest with 64 or more
_HOPELESS = 8  # failures before any reply
_OUTAGES = ("unreachable", "key", "rate limit")


@dataclass(frozen=True)
class Settings:
    dialogues: int = 200
    seed: int = 0
    goals: GoalSet = "evaluation"
    sampling: Sampling = GREEDY


class Player(NamedTuple):
    name: str
    checkpoint: str
    answer: Answerer


class Outcome(NamedTuple):
    episode: Episode
    verdict: Verdict


@dataclass(frozen=True)
class Run:
    system: str
    checkpoint: str
    outcomes: tuple[Outcome, ...]  # in the order of the goals
    system_seconds: float
    simulator_seconds: float
    file: Path


def answer_by_rules(episodes: Sequence[Episode]) -> list[Turn]:
    venues = load_venues()
    return [follow_rules(venues, e.conversation, [each.acts for each in e.users]) for e in episodes]


def load_player(name: str, sampling: Sampling = GREEDY) -> Player:
    if name == RULES:
        return Player(RULES, RULES, answer_by_rules)
    with progress(f"Loading {name}"):
        system = load_system(name)
    return Player(system.name, system.checkpoint, _Answering(system, sampling))


class _Answering:
    """A reply that fails is an empty one. Only a system that does not work at all ends the run."""

    def __init__(self, system: System, sampling: Sampling) -> None:
        self._system, self._sampling = system, sampling
        self._has_answered = False
        self._told: set[str] = set()

    def __call__(self, episodes: Sequence[Episode]) -> list[Turn]:
        turns, failures = [Turn()] * len(episodes), 0
        for update in self._system.respond([episode.conversation for episode in episodes], self._sampling):
            if error := update.error:
                failures += 1
                # An outage is not the system's doing, and a run that stops can be resumed.
                outage = isinstance(error, EndpointError) and error.kind in _OUTAGES
                if outage or (not self._has_answered and failures == min(len(episodes), _HOPELESS)):
                    raise error
                if str(error) not in self._told:
                    self._told.add(str(error))
                    tqdm.write(f"Counted as an empty reply: {error}", sys.stderr)
            elif update.done:
                turns[update.position], self._has_answered = update.turn, True
        return turns


def simulate(player: Player, settings: Settings, fresh: bool = False) -> Run:
    """Play and referee the goals. Dialogues kept from a run with the same settings are not played again."""
    with progress("Preparing the simulated user"):
        goals = draw_goals(load_venues(), settings.goals, settings.dialogues, settings.seed)
        file = _run_file(player, settings)
    try:
        with FileLock(file.with_suffix(".lock"), timeout=0):
            if fresh:
                file.unlink(missing_ok=True)
            records = _read_records(file)
            left = [goal for goal in goals if goal.id not in records]
            records |= _play(player, left, settings, file)
    except Timeout as error:
        raise LusterError(
            f"Another process is already evaluating {player.name} with these settings."
        ) from error
    kept = [records[goal.id] for goal in goals]
    episodes = (Episode.from_json(record["episode"]) for record in kept)
    refereed = tqdm(episodes, "Refereeing", len(kept), leave=False, unit="dialogue", delay=1)
    outcomes = tuple(Outcome(episode, referee(episode.goal, episode.conversation)) for episode in refereed)
    seconds = (sum(record[part] for record in kept) for part in ("system_seconds", "simulator_seconds"))
    return Run(player.name, player.checkpoint, outcomes, next(seconds), next(seconds), file)


def _run_file(player: Player, settings: Settings) -> Path:
    """Named by all that a dialogue depends on, so that no stale one is ever counted."""
    parts = [asdict(settings) | {"dialogues": 0}, player.checkpoint, user.version(), _code_hash()]
    key = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
    (folder := home() / "evaluations").mkdir(exist_ok=True)
    return folder / f"{player.name}-{settings.goals}-{settings.seed}-{key}.jsonl"


@cache
def _code_hash() -> str:
    """Of the code that shapes a reply. Verdicts are not kept, so the referee's can change."""
    package = Path(__file__).parents[1]
    found = (
        path for part in ("world", "grounding", "model", "systems") for path in (package / part).rglob("*")
    )
    sources = (
        path for path in sorted(found) if path.suffix in (".py", ".toml") and "referee" not in path.name
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _read_records(file: Path) -> dict[str, dict[str, Any]]:
    file.touch()
    with file.open("rb+") as stream:
        content = stream.read()
        whole = content[: content.rfind(b"\n") + 1]
        stream.truncate(len(whole))  # a run that was killed may have left half a line
    try:
        return {record["goal"]: record for record in map(json.loads, whole.splitlines())}
    except (ValueError, KeyError, TypeError) as error:
        raise LusterError(f"{file} is damaged. Run again with --fresh to replace it.") from error


def _play(player: Player, goals: list[Goal], settings: Settings, file: Path) -> dict[str, dict[str, Any]]:
    records: dict[str, dict[str, Any]] = {}
    answering, turns = 0.0, 0
    bar = tqdm(
        desc=player.name, total=settings.dialogues, initial=settings.dialogues - len(goals), unit="dialogue"
    )

    def timed(episodes: Sequence[Episode]) -> Sequence[Turn]:
        nonlocal answering, turns
        began = time.perf_counter()
        answers = player.answer(episodes)
        answering += time.perf_counter() - began
        turns += len(answers)
        bar.set_postfix(turns=turns)
        return answers

    with bar, file.open("a", encoding="utf-8") as stream:
        began = time.perf_counter()
        for episode in play(timed, goals, settings.seed, settings.goals == "evaluation", _IN_FLIGHT):
            # Dialogues share batches, so each carries the time since the last one ended. Only sums mean much.
            record = {
                "goal": episode.goal.id,
                "system_seconds": answering,
                "simulator_seconds": time.perf_counter() - began - answering,
                "episode": episode.to_json(),
            }
            print(json.dumps(record), file=stream, flush=True)
            records[episode.goal.id] = record
            bar.update()
            answering, began = 0.0, time.perf_counter()
    return records

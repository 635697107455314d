"""From what the Training page asks to a trainer's command, refusing at once what could only fail."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from feedback_db import Store
from feedback_db.jobs import Jobs
from feedback_db.store import DEFAULT_SELECTION, is_selected
from luster.feedback import LEAST_TRAINING_LABELS
from luster.jobs.queue import submit, unused_name
from luster.judges import DEFAULT_BUDGET, DEFAULT_JUDGE, MOST_SHOTS, describe_budget, is_local
from luster.model.checkpoints import find_checkpoint
from luster.systems.registry import DEFAULT_SYSTEM
from luster.types import LusterError

METHODS = {"ppo": "PPO", "dpo": "DPO", "sl": "Supervised"}
REWARDS = {
    "human": "People's ratings and votes",
    "combined": "Simulator: sentiment and success",
    "sentiment": "Simulator: sentiment",
    "success": "Simulator: task success",
    "judge": "A judge",
}
FIRST_NAME = "luster-first"


@dataclass(frozen=True)
class Plan:
    method: str = "ppo"
    reward: str = "human"
    parent: str = DEFAULT_SYSTEM  # supervised training may have none
    name: str = ""  # empty for the next free one
    minutes: float = 10
    judge: str = DEFAULT_JUDGE
    shots: int = MOST_SHOTS
    budget: int = DEFAULT_BUDGET
    corpus: str = ""
    corrections: bool = False
    options: str = ""  # any others of the trainer's, as on a command line

    @property
    def source(self) -> str:
        """What it learns from: a reward, or "sl"."""
        return {"ppo": self.reward, "dpo": "human"}.get(self.method, "sl")

    @property
    def reads_corpus(self) -> bool:
        return self.source in ("sl", "judge")

    @property
    def spends(self) -> bool:
        return self.source == "judge" and not is_local(self.judge)


# Short enough that the checkpoint and its comparison arrive well within ten minutes on two cores.
FIRST_PLAN = Plan(minutes=3)


def label_count(store: Store) -> int:
    """How many ratings and votes the trainer takes by default."""
    counts = (count for count in store.label_counts() if is_selected(count.source, DEFAULT_SELECTION))
    return sum(sum(count[1:]) - count.comments for count in counts)


def describe(store: Store, plan: Plan) -> str:
    """What the plan will use and spend, to be read before it starts."""
    if plan.spends and not (0 <= plan.shots <= MOST_SHOTS and plan.budget > 0):
        raise LusterError(f"A judge needs 0 to {MOST_SHOTS} examples, and a budget of at least one call.")
    if plan.source == "judge":
        return describe_budget(plan.judge, plan.shots, plan.budget)
    if plan.source == "human":
        count = label_count(store)
        if count < LEAST_TRAINING_LABELS:
            raise LusterError(
                f"This needs {LEAST_TRAINING_LABELS} ratings or votes, and there are {count}. "
                "Give more in the Arena, or train with the simulator."
            )
        return f"It learns from {count:,} ratings and votes, as they stand when it starts."
    if plan.source == "sl":
        return "It imitates a corpus, raters' corrections, or both."
    return "It practises with the simulated user on training goals, and needs no labels."


def start(store: Store, plan: Plan) -> str:
    """Queue it, and give the job's name."""
    jobs = Jobs(store)
    describe(store, plan)
    stem = f"luster-{'dpo' if plan.method == 'dpo' else plan.source}"
    name = plan.name.strip() or unused_name(stem, jobs.all())
    submit(jobs, name, command(plan))
    return name


def start_first(store: Store) -> str:
    describe(store, FIRST_PLAN)
    # One fixed name, so that a double click cannot queue two.
    submit(Jobs(store), FIRST_NAME, command(FIRST_PLAN))
    return FIRST_NAME


def command(plan: Plan) -> list[str]:
    if not plan.minutes or plan.minutes < 0:
        raise LusterError("Give the run a number of minutes above 0.")
    chosen: dict[str, object] = {"minutes": f"{plan.minutes:g}"}
    if plan.parent:
        chosen["from"] = find_checkpoint(plan.parent).name
    elif plan.method != "sl":
        raise LusterError("Choose a system to start from.")
    corpus = plan.corpus.strip().strip('"')  # Windows copies a path with quotes
    if corpus and plan.reads_corpus:
        if not (path := Path(corpus).expanduser().resolve()).exists():
            raise LusterError(f"There is no corpus at {path}.")
        chosen["data"] = path
    if plan.method == "sl":
        if not corpus and not plan.corrections:
            raise LusterError("Give the path of a corpus, or choose raters' corrections.")
        head = ["trainers.sl", *_words(plan.options), *["--feedback"] * plan.corrections]
    else:
        head = ["trainers.rl", *_words(plan.options)]
        chosen |= {"reward": plan.source} | ({"method": "dpo"} if plan.method == "dpo" else {})
        chosen |= {"judge": plan.judge} if plan.source == "judge" else {}
        chosen |= {"shots": plan.shots, "budget": plan.budget} if plan.spends else {}
    # The last of a repeated option counts, so no free option can undo the budget that was shown.
    return [*head, *(f"--{option}={value}" for option, value in chosen.items())]


def _words(options: str) -> list[str]:
    try:
        return shlex.split(options.replace("\\", "\\\\") if sys.platform == "win32" else options)
    except ValueError as error:
        raise LusterError(f"The other options cannot be read: {str(error).lower()}.") from error

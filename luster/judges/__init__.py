"""Satisfaction scores and pairwise verdicts: from the shipped model, or from a model at an endpoint."""

from collections.abc import Callable
from pathlib import Path

from luster.judges.types import Judge
from luster.types import LusterError

DEFAULT_JUDGE = "satisfaction"
MOST_SHOTS = 6
DEFAULT_BUDGET = 2000  # calls


def judge_names() -> list[str]:
    from luster.settings import read_section

    return list(dict.fromkeys([DEFAULT_JUDGE, *read_section("endpoints")]))


def is_local(name: str) -> bool:
    """The shipped satisfaction model, or a file that its trainer wrote."""
    return name == DEFAULT_JUDGE or name.endswith(".npz")


def describe_budget(name: str, shots: int = MOST_SHOTS, budget: int = DEFAULT_BUDGET) -> str:
    """What using a judge may cost, and where the text goes. To be shown before anything is asked of it."""
    if is_local(name):
        return f"The judge {name} runs on this machine. It costs nothing, and nothing is sent anywhere."
    from luster.endpoints import find_endpoint
    from luster.judges.prompts import typical_tokens

    endpoint = find_endpoint(_known(name))
    return (
        f"Budget: at most {budget:,} calls to {endpoint.model}, of about {typical_tokens(shots):,} tokens "
        f"each. The dialogues are sent to {endpoint.url}."
    )


def load_judge(
    name: str = DEFAULT_JUDGE,
    shots: int = MOST_SHOTS,
    budget: int = DEFAULT_BUDGET,
    say: Callable[[str], None] | None = None,
    private: bool = False,
) -> Judge:
    """With `say`, each batch of calls is announced and shows its progress.

    `private` is for raters' conversations. A reason may quote them, and would outlive their erasure, so none
    is kept.
    """
    if is_local(name):
        from luster.judges.satisfaction import WEIGHTS, Satisfaction

        return Satisfaction.load(WEIGHTS if name == DEFAULT_JUDGE else Path(name))
    from luster.endpoints import find_endpoint
    from luster.judges.calls import Caller
    from luster.judges.language import LanguageJudge

    return LanguageJudge(Caller(find_endpoint(_known(name)), budget, say), shots, private)


def _known(name: str) -> str:
    if name not in (names := judge_names()):
        raise LusterError(
            f"There is no judge called {name!r}. There are: {', '.join(names)}. "
            "Add one with `luster endpoints add`."
        )
    return name

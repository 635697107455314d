"""A dialogue as the simulator and the referee see it. Only a critic reads this, and never the policy."""

from collections.abc import Iterator

from luster.evaluation.misreadings import misreadings
from luster.simulator.episodes import Episode
from luster.world.referee import EXTRA_BOOKING, FALSE_FACT, UNANSWERED, WRONG_DETAILS, WRONG_VENUE, Verdict

# What can stand between a dialogue and its success, each with a first guess at its hazard.
OBSTACLES = {
    **dict.fromkeys(["task waiting", "to find", "to book", "to tell"], 0.03),
    **dict.fromkeys(["wrong domain", "wrong value", "lost value", "invented value", "unsuitable venue"], 0.2),
    "frustration": 0.1,
    "misled": 0.5,  # the user believes more to be done than the referee does
    "spoilt": 3.0,  # by something that the user will not come back to
}


def progress_text(episode: Episode, verdict: Verdict) -> str:
    """Each of the OBSTACLES, as many times as it holds."""
    return " ; ".join(sorted(_obstacles(episode, verdict)))


def _obstacles(episode: Episode, verdict: Verdict) -> Iterator[str]:
    user = episode.user
    *left_behind, errand = user.errands
    yield from ["task waiting"] * (len(user.goal.tasks) - len(user.errands))
    yield from ["to find"] * (not errand.found)
    yield from ["to book"] * (errand.books and not errand.booked)
    yield from ["to tell"] * len(errand.unanswered)
    yield from ["frustration"] * user.frustration
    closed = {each.domain for each in left_behind}
    if any(each.domain in closed or each.cause in (EXTRA_BOOKING, FALSE_FACT) for each in verdict.failures):
        yield "spoilt"
    causes = [check.cause for check in verdict.failures if check.domain == errand.domain]
    if (
        (errand.venue and WRONG_VENUE in causes)
        or (errand.booked and WRONG_DETAILS in causes)
        or causes.count(UNANSWERED) > len(errand.unanswered)
    ):
        yield "misled"
    if episode.turns and len(episode.users[-2].errands) == len(user.errands):
        yield from misreadings(episode.users[-2].errands[-1], episode.turns[-1])

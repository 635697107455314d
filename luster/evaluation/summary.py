"""The interactive measures of a run: the paper's Tables 2 and 3, with intervals and breakdowns."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from luster.evaluation.replies import Share, log_ttr, pooled, reply_shares, tokens
from luster.evaluation.simulation import Outcome, Run, Settings
from luster.evaluation.statistics import interval, mcnemar, paired, success_interval
from luster.simulator import user
from luster.types import EMOTIONS
from luster.world.ontology import DOMAINS
from luster.world.referee import Check
from luster.world.venues import load_venues

Summary = dict[str, Any]

_VERDICTS = {
    "success": "passed",
    "convlab_complete": "complete",
    "convlab_success": "success",
    "convlab_strict": "strict",
    "verified": "verified",
}


def summarise(runs: Sequence[Run], settings: Settings) -> dict[str, Summary]:
    """Each system's figures. Those after the first are also compared with the first, goal by goal."""
    shares = [_shares(run.outcomes) for run in runs]
    summaries = {}
    for run, own in zip(runs, shares, strict=True):
        summaries[run.system] = _summary(run, own, settings)
        summaries[run.system]["paired"] = _compared(runs[0], shares[0], own) if run is not runs[0] else None
    return summaries


def first_failure(outcome: Outcome) -> Check:
    """A dialogue's cause of failure: the first fault in the first task that has one."""
    order = [task.domain for task in outcome.episode.goal.tasks]
    return min(
        outcome.verdict.failures, key=lambda c: order.index(c.domain) if c.domain in order else len(order)
    )


def _shares(outcomes: Sequence[Outcome]) -> dict[str, list[Share]]:
    """Each measure's numerator and denominator in each dialogue."""
    rows = []
    for episode, verdict in outcomes:
        words = [word for turn in episode.turns for word in tokens(turn.response)]
        rows.append(
            {name: Share(getattr(verdict, part), 1) for name, part in _VERDICTS.items()}
            | {"sentiment": Share(episode.sentiment, 1)}
            | reply_shares(load_venues(), episode.turns)
            | {
                "gave_up": Share(episode.user.outcome == "gave up", 1),
                "turns": Share(len(episode.turns), 1),
                "tokens_per_turn": Share(len(words), len(episode.turns)),
                "log_ttr": Share(log_ttr(words), 1) if len(words) > 1 else Share(0, 0),
            }
        )
    return {name: [row[name] for row in rows] for name in rows[0]}


def _hits(shares: Sequence[Share]) -> list[bool]:
    return [bool(share.part) for share in shares]


def _summary(run: Run, shares: dict[str, list[Share]], settings: Settings) -> Summary:
    episodes = [outcome.episode for outcome in run.outcomes]
    emotions = Counter(each.emotion for episode in episodes for each in episode.users[1:])
    causes = Counter(first_failure(outcome).cause for outcome in run.outcomes if not outcome.verdict.passed)
    has_drafts = any(share.whole for share in shares["repaired"])  # outside systems are never checked
    seconds = run.system_seconds + run.simulator_seconds
    return {
        "checkpoint": run.checkpoint,
        "simulator": user.version(),
        "goals": settings.goals,
        "seed": settings.seed,
        "dialogues": len(episodes),
        "empty_replies": sum(not turn.response for episode in episodes for turn in episode.turns),
        "fact_check": settings.sampling.repair and not settings.sampling.paper_mode and has_drafts,
        "paper_mode": settings.sampling.paper_mode,
        **{name: pooled(each) for name, each in shares.items()},
        "vocabulary": len({word for e in episodes for turn in e.turns for word in tokens(turn.response)}),
        "intervals": {
            name: success_interval(_hits(each)) if name in (*_VERDICTS, "gave_up") else interval(each)
            for name, each in shares.items()
        },
        "domains": _by_domain(run.outcomes),
        "causes": dict(causes.most_common()),
        "emotions": {name: emotions[name] / emotions.total() for name in EMOTIONS},
        "seconds": seconds,
        "simulator_time_share": run.simulator_seconds / seconds,
        "dialogues_file": str(run.file),
    }


def _by_domain(outcomes: Sequence[Outcome]) -> dict[str, dict[str, Any]]:
    """How each domain's own part of a goal went. A part that the user never reached has failed."""
    domains = {}
    for domain in DOMAINS:
        done = [
            all(check.domain != domain for check in verdict.failures)
            for episode, verdict in outcomes
            if any(task.domain == domain for task in episode.goal.tasks)
        ]
        if done:
            figures = {"success": sum(done) / len(done), "interval": success_interval(done)}
            domains[domain] = {"goals": len(done), **figures}
    return domains


def _compared(baseline: Run, first: dict[str, list[Share]], second: dict[str, list[Share]]) -> Summary:
    tests: Summary = {"against": baseline.system}
    for name in ("success", "convlab_strict", "sentiment", "concept_error", "turns"):
        found = paired(first[name], second[name])
        if found and name in _VERDICTS:
            found = found._replace(p=mcnemar(_hits(first[name]), _hits(second[name])))
        tests[name] = found and found._asdict()
    return tests

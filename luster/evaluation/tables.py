"""Interactive results as tables of text, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from luster.evaluation.summary import Summary

CAVEAT = (
    "These figures come from LUSTER's own simulated user and referee. They are not comparable with the "
    "paper's, nor with those of another simulator version."
)
# Each measure's label and format.
_MEASURES = {
    "success": ("Success", ".1%"),
    "convlab_strict": ("ConvLab strict success", ".1%"),
    "sentiment": ("Sentiment", ".3f"),
    "concept_error": ("Concept error, as shown", ".2%"),
    "concept_error_unchecked": ("Concept error, check off", ".2%"),
    "repaired": ("Drafts with a fault", ".1%"),
    "gave_up": ("User gave up", ".1%"),
    "turns": ("Turns", ".2f"),
    "tokens_per_turn": ("Tokens per turn", ".1f"),
    "vocabulary": ("Vocabulary", ","),
    "log_ttr": ("LogTTR", ".3f"),
}
_STYLE = ("turns", "tokens_per_turn", "vocabulary", "log_ttr")


class Table(NamedTuple):
    title: str
    note: str
    headers: list[str]
    rows: list[list[str]]


def tables(summaries: dict[str, Summary]) -> Iterator[Table]:
    systems, each = list(summaries), summaries.values()

    def measures(names: Sequence[str]) -> list[list[str]]:
        return [
            [label, *(figure(s[name], s["intervals"].get(name), form) for s in each)]
            for name, (label, form) in _MEASURES.items()
            if name in names
        ]

    yield Table(
        "Success, sentiment and concept error",
        "The paper's Table 2. Success is ConvLab's strict and verified. Brackets hold 95% intervals.",
        ["", *systems],
        measures([name for name in _MEASURES if name not in _STYLE]),
    )
    yield Table("Style", "The paper's Table 3.", ["", *systems], measures(_STYLE))
    if tests := {system: summaries[system]["paired"] for system in systems[1:]}:
        yield Table(
            f"Difference from {systems[0]}",
            "Paired on the same goals. The p-values are not corrected for multiple tests.",
            ["", *tests],
            [
                [label, *(difference(test[name], form) for test in tests.values())]
                for name, (label, form) in _MEASURES.items()
                if name in tests[systems[1]]
            ],
        )
    yield Table(
        "Success by domain",
        "Of the goals that include the domain, those whose part in it had no fault.",
        ["", "goals", *systems],
        [
            [name, f"{first['goals']:,}"]
            + [figure(s["domains"][name]["success"], s["domains"][name]["interval"], ".1%") for s in each]
            for name, first in summaries[systems[0]]["domains"].items()
        ],
    )
    if causes := causes_by_frequency(summaries):
        yield Table(
            "Causes of failure",
            "Each failed dialogue counts once, under the first fault of its first failed task.",
            ["", *systems],
            [[cause, *(f"{s['causes'].get(cause, 0):,}" for s in each)] for cause in causes],
        )
    yield Table(
        "Run",
        CAVEAT,
        ["", *systems],
        [
            ["Checkpoint", *(s["checkpoint"] for s in each)],
            ["Goals", *(f"{s['dialogues']:,} {s['goals']}, seed {s['seed']}" for s in each)],
            ["Empty replies", *(f"{s['empty_replies']:,}" for s in each)],
            ["Fact check", *("on" if s["fact_check"] else "off" for s in each)],
            ["Paper mode", *("on" if s["paper_mode"] else "off" for s in each)],
            ["Simulator", *(s["simulator"] for s in each)],
            ["Time", *(f"{s['seconds']:,.0f} s, {s['simulator_time_share']:.0%} simulator" for s in each)],
        ],
    )


def causes_by_frequency(summaries: dict[str, Summary]) -> list[str]:
    counts = [summary["causes"] for summary in summaries.values()]
    causes = dict.fromkeys(cause for each in counts for cause in each)
    return sorted(causes, key=lambda cause: -sum(each.get(cause, 0) for each in counts))


def figure(value: float | None, bounds: Sequence[float] | None, form: str) -> str:
    if value is None:
        return "n/a"
    return f"{value:{form}} [{bounds[0]:{form}}, {bounds[1]:{form}}]" if bounds else f"{value:{form}}"


def difference(test: dict[str, float] | None, form: str) -> str:
    if not test:
        return "n/a"
    p = "p < 0.001" if test["p"] < 0.001 else f"p = {test['p']:.3f}"
    return f"{figure(test['difference'], (test['low'], test['high']), '+' + form)}, {p}"

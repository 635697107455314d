"""The LUSTER paper: the systems of its Table 1, its Tables 2 and 3, and the findings of its section 5.1."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from luster.evaluation.simulation import Player, Run, Settings, simulate
from luster.evaluation.summary import summarise
from luster.evaluation.tables import CAVEAT, Table, difference, figure
from luster.reproduction import pipeline
from luster.reproduction.pipeline import Stage
from luster.simulator.episodes import Episode
from luster.systems.registry import system_id
from luster.types import Sampling, Turn

FNCTOD = "fnctod"  # it has no training, and so no prefix
# The stages that learn from emotion labels, or start from one that does.
EMOTIONAL = (
    *("luster-base-emotion", "delex-emotion", "modular-emotion-sl", "modular-emotion", "emoloop"),
    *("luster-rl-sent", "luster-rl-succ", "luster"),
)


class Published(NamedTuple):
    name: str
    convlab_strict: float
    sentiment: float
    concept_error: float | None
    turns: float
    tokens_per_turn: float
    vocabulary: int
    log_ttr: float


PUBLISHED = {
    "chitchat": Published("Chitchat-ToD", 0.205, 0.368, None, 17.4, 12.9, 4114, 0.853),
    FNCTOD: Published("FnCTOD", 0.323, 0.229, None, 6.3, 29.9, 1301, 0.831),
    "modular-base": Published("Modular-base", 0.318, 0.335, 0.0535, 16.3, 14.0, 2333, 0.823),
    "modular-emotion": Published("Modular-emotion", 0.330, 0.345, 0.0514, 16.2, 14.2, 2486, 0.824),
    "simpleloop": Published("SimpleLoop", 0.352, 0.346, 0.0474, 15.3, 12.8, 3628, 0.833),
    "emoloop": Published("EmoLoop", 0.372, 0.380, 0.0336, 14.5, 11.6, 2256, 0.845),
    "delex-base": Published("SimpleLLAMA", 0.330, 0.214, 0.0511, 14.6, 13.7, 2109, 0.834),
    "delex-emotion": Published("EmoLLAMA", 0.342, 0.250, 0.0368, 14.0, 12.8, 2035, 0.838),
    "luster-base": Published("LUSTER-base", 0.472, 0.298, 0.0173, 11.1, 11.2, 1841, 0.881),
    "luster-base-emotion": Published("LUSTER-base-emotion", 0.475, 0.310, 0.0138, 11.4, 11.3, 1928, 0.873),
    "luster-rl-sent": Published("LUSTER-RL(sent)", 0.498, 0.345, 0.0179, 11.3, 11.0, 2043, 0.877),
    "luster-rl-succ": Published("LUSTER-RL(succ)", 0.508, 0.324, 0.0151, 11.6, 12.4, 2048, 0.870),
    "luster": Published("LUSTER", 0.512, 0.316, 0.0177, 11.5, 12.5, 2026, 0.872),
}
_MEASURES = {
    "convlab_strict": ("Success", ".1%"),
    "sentiment": ("Sentiment", ".3f"),
    "concept_error": ("Concept error", ".2%"),
    "turns": ("Turns", ".1f"),
    "tokens_per_turn": ("Tokens", ".1f"),
    "vocabulary": ("Vocabulary", ","),
    "log_ttr": ("LogTTR", ".3f"),
}
# Each pair has one backbone, corpus and budget, and differs in the one thing that the finding is about.
_FINDINGS = (
    ("Grounding helps", "chitchat", "luster-base", "convlab_strict"),
    ("The loop helps", "modular-base", "simpleloop", "convlab_strict"),
    ("The loop helps", "modular-emotion", "emoloop", "convlab_strict"),
    ("Emotion helps", "modular-base", "modular-emotion", "sentiment"),
    ("Emotion helps", "simpleloop", "emoloop", "sentiment"),
    ("Emotion helps", "delex-base", "delex-emotion", "sentiment"),
    ("Emotion helps", "luster-base", "luster-base-emotion", "sentiment"),
    ("Lexicalising helps", "delex-base", "luster-base", "convlab_strict"),
    ("Lexicalising helps", "delex-base", "luster-base", "concept_error"),
    ("Lexicalising helps", "delex-emotion", "luster-base-emotion", "convlab_strict"),
    ("Lexicalising helps", "delex-emotion", "luster-base-emotion", "concept_error"),
    ("RL helps", "luster-base-emotion", "luster-rl-sent", "sentiment"),
    ("RL helps", "luster-base-emotion", "luster-rl-succ", "convlab_strict"),
    ("RL helps", "luster-base-emotion", "luster", "convlab_strict"),
)
# The paper gives no settings for its modular policies, and Table A.2's rate would not move so small a one.
_ACT_POLICY_RATE = "1e-4"


def stages(
    data: Path, prefix: str, backbone: str | None, dialogues: int, sl: Sequence[str], rl: Sequence[str]
) -> list[Stage]:
    """Every supervised stage has Table A.1's budget, and every RL stage has `dialogues`."""
    corpus = ["--data", str(data.resolve())]

    def supervised(name: str, kind: str, emotion: bool, tracker: str = "") -> Stage:
        start = ["--from", prefix + tracker] if tracker else ["--backbone", backbone] if backbone else []
        steps = ["--kind", kind, "--emotion" if emotion else "--no-emotion"]
        return Stage(prefix + name, "trainers.sl", [*corpus, "--preset", "paper", *start, *steps, *sl])

    def reinforced(name: str, parent: str, reward: str, *own: str) -> Stage:
        budget = ["--preset", "paper", "--minutes", "0", "--dialogues", str(dialogues)]
        critics = corpus if reward != "sentiment" else []
        options = ["--from", prefix + parent, "--reward", reward, *critics, *budget, *own, *rl]
        return Stage(prefix + name, "trainers.rl", options)

    in_loop = ("--learning-rate", _ACT_POLICY_RATE)
    on_acts = (*in_loop, "--user-hears", "acts")
    return [
        supervised("luster-base-emotion", "luster", True),
        supervised("luster-base", "luster", False),
        supervised("delex-emotion", "delex", True),
        supervised("delex-base", "delex", False),
        supervised("chitchat", "chitchat", False),
        supervised("modular-emotion-sl", "modular", True, "luster-base-emotion"),
        supervised("modular-base-sl", "modular", False, "luster-base"),
        reinforced("modular-base", "modular-base-sl", "success", *on_acts),
        reinforced("modular-emotion", "modular-emotion-sl", "combined", *on_acts),
        reinforced("simpleloop", "modular-base-sl", "success", *in_loop),
        reinforced("emoloop", "modular-emotion-sl", "combined", *in_loop),
        reinforced("luster-rl-sent", "luster-base-emotion", "sentiment"),
        reinforced("luster-rl-succ", "luster-base-emotion", "success"),
        reinforced("luster", "luster-base-emotion", "combined"),
    ]


class _Unplayed(Exception):
    pass


def _kept(name: str, settings: Settings) -> Run:
    def refuse(episodes: Sequence[Episode]) -> list[Turn]:
        raise _Unplayed

    return simulate(Player(name, system_id(name), refuse), settings)


def _played(name: str, settings: Settings) -> Run:
    """A process plays the dialogues that are not kept yet, so that no model stays in this one's memory."""
    try:
        return _kept(name, settings)
    except _Unplayed:
        options = ["eval", "simulate", name, "--dialogues", str(settings.dialogues), "--paper-mode"]
        pipeline.run_python(
            ["-c", "from luster.cli import main; main()", *options], f"The evaluation of {name}"
        )
        return _kept(name, settings)


def measure(prefix: str, dialogues: int, left_out: Collection[str]) -> dict[str, Any]:
    """Each system's figures beside the published ones, and a verdict on each finding."""
    settings = Settings(dialogues, sampling=Sampling(paper_mode=True))
    names = {name: name if name == FNCTOD else prefix + name for name in PUBLISHED}
    runs = {name: _played(names[name], settings) for name in PUBLISHED if name not in left_out}
    systems = {
        name: {
            "published": published._asdict(),
            "measured": summarise([runs[name]], settings)[names[name]] if name in runs else None,
        }
        for name, published in PUBLISHED.items()
    }
    tests = {
        (first, second): summarise([runs[first], runs[second]], settings)[names[second]]["paired"]
        for first, second in dict.fromkeys(finding[1:3] for finding in _FINDINGS)
        if first in runs and second in runs
    }
    findings = []
    for claim, first, second, what in _FINDINGS:
        published = getattr(PUBLISHED[second], what) - getattr(PUBLISHED[first], what)
        test = tests.get((first, second), {}).get(what)
        compared = {"finding": claim, "system": second, "against": first, "measure": what}
        findings.append(
            compared | {"published": published, "measured": test, "verdict": verdict(published, test)}
        )
    return {"systems": systems, "findings": findings}


def verdict(published: float, test: dict[str, float] | None) -> str:
    if not test:
        return "not tested"
    if test["p"] >= 0.05:
        return "no clear difference"
    return "as published" if test["difference"] * published > 0 else "the reverse"


def tables(results: dict[str, Any]) -> Iterator[Table]:
    def beside(title: str, note: str, measures: Sequence[str]) -> Table:
        headers = [header for what in measures for header in (_MEASURES[what][0], "published")]
        rows = [
            [name, *(cell for what in measures for cell in _cells(row, what))]
            for name, row in results["systems"].items()
        ]
        return Table(title, note, ["", *headers], rows)

    names = list(_MEASURES)
    yield beside("Table 2", f"Success is ConvLab's strict. Brackets hold 95% intervals. {CAVEAT}", names[:3])
    yield beside("Table 3", "The modular and delexicalised systems stand in for the paper's.", names[3:])
    yield Table(
        "The findings of section 5.1",
        "Paired on the same goals, at p < 0.05, uncorrected. The finding on agentic systems is not tested: "
        "fnctod has another backbone.",
        ["", "System", "Against", "Measure", "Difference", "published", "Verdict"],
        [
            [
                *(row["finding"], row["system"], row["against"], _MEASURES[row["measure"]][0]),
                difference(row["measured"], form := _MEASURES[row["measure"]][1]),
                figure(row["published"], None, f"+{form}"),
                row["verdict"],
            ]
            for row in results["findings"]
        ],
    )


def _cells(row: dict[str, Any], what: str) -> tuple[str, str]:
    form, own = _MEASURES[what][1], row["measured"]
    measured = figure(own[what], own["intervals"].get(what), form) if own else "not run"
    return measured, figure(row["published"][what], None, form)

"""The UGRO paper: its judge's accuracy (Table 1), and its systems before and after PPO (Table 2)."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from luster.atomic import replacing
from luster.corpus.reading import is_of_this_world, read_corpus
from luster.evaluation import overlap
from luster.evaluation.tables import Table, figure
from luster.home import home
from luster.judges import accuracy
from luster.judges.types import Judge
from luster.judges.uss import read_rated
from luster.model.checkpoints import find_checkpoint
from luster.recorded.answers import Contender
from luster.recorded.files import Recording, find_recording
from luster.reproduction.pipeline import Stage
from luster.systems.registry import find_system
from luster.types import Dialogue, LusterError

Json = dict[str, Any]

MULTIWOZ, SGD = "MultiWOZ", "SGD"
SYSTEMS = ("ugro-sl", "ugro")
# In the order of `overlap.MEASURES`.
PUBLISHED = {
    MULTIWOZ: {
        "hdno": (0.189, 0.282, 0.346, 0.170, 0.329),
        "mttod": (0.210, 0.302, 0.369, 0.186, 0.350),
        "pptod": (0.192, 0.312, 0.378, 0.196, 0.363),
        "galaxy": (0.200, 0.302, 0.367, 0.187, 0.351),
        "toatod": (0.171, 0.291, 0.353, 0.180, 0.340),
        "ugro-sl": (0.192, 0.245, 0.300, 0.143, 0.289),
        "ugro": (0.343, 0.317, 0.385, 0.201, 0.365),
    },
    SGD: {
        "mttod": (0.057, 0.186, 0.238, 0.092, 0.227),
        "pptod": (0.097, 0.220, 0.273, 0.126, 0.261),
        "ugro-sl": (0.198, 0.358, 0.422, 0.247, 0.404),
        "ugro": (0.246, 0.374, 0.440, 0.264, 0.418),
    },
}
_FORMS = {MULTIWOZ: "delexicalised", SGD: "as_written"}
# The paper gives no settings. Its policy is sampled as it is, and is held to the supervised model.
_PPO = ("--reward", "judge", "--paper-mode", "--minutes", "0", "--passes", "1", "--response-temperature", "1")
_ADAPTER = ("--rank", "32", "--layer-share", "1", "--learning-rate", "5e-5")


def _checkpoint(prefix: str, corpus: str, system: str) -> str:
    return f"{prefix}{'sgd-' * (corpus == SGD)}{system}"


def stages(
    corpora: Mapping[str, Path],
    prefix: str,
    backbone: str | None,
    judging: Sequence[str],
    sl: Sequence[str],
    rl: Sequence[str],
) -> Iterator[Stage]:
    for corpus, path in corpora.items():
        data, start = ["--data", str(path.resolve())], ["--backbone", backbone] if backbone else []
        before, after = (_checkpoint(prefix, corpus, system) for system in SYSTEMS)
        yield Stage(before, "trainers.sl", [*data, "--preset", "ugro-paper", *start, *sl])
        yield Stage(after, "trainers.rl", ["--from", before, *data, *_PPO, *_ADAPTER, *judging, *rl])


def read_tests(corpora: Mapping[str, Path]) -> dict[str, list[Dialogue]]:
    tests = {corpus: read_corpus(path, "test")[0] for corpus, path in corpora.items()}
    for corpus, dialogues in tests.items():
        if is_of_this_world(dialogues) != (corpus == MULTIWOZ):
            raise LusterError(f"{corpora[corpus]} is not {corpus}.")
    return tests


def _kept(what: object, make: Callable[[], Json]) -> Json:
    """A measurement is made once, so that repeating the command goes on from the next one."""
    file = home() / "reproductions" / "measured" / f"{sha256(repr(what).encode()).hexdigest()[:16]}.json"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write_text(json.dumps(make()), "utf-8")
    return json.loads(file.read_bytes())


def _measured(contender: Contender | None, dialogues: list[Dialogue]) -> Json | None:
    if isinstance(contender, Recording):
        dialogues = [dialogue for dialogue in dialogues if contender.has(dialogue)]
    if not contender or not dialogues:
        return None
    identity = contender.id if isinstance(contender, Recording) else contender.identity()
    return _kept((identity, dialogues), partial(overlap.measure, contender, dialogues))


def judge_accuracy(judge: Judge, files: Sequence[Path]) -> Json:
    """Table 1, on the dialogues that the shipped judge has not seen. An endpoint's answers are cached."""
    rated = {path.stem: [each for each in read_rated(path) if each.held_out] for path in files}
    return {
        name: {"judge": judge.id, "measured": measured, "published": accuracy.PUBLISHED.get(name, {})}
        for name, measured in (accuracy.measure(judge, rated) if rated else {}).items()
    }


def measure(tests: Mapping[str, list[Dialogue]], prefix: str) -> Json:
    """Table 2. Another paper's system is measured if its replies were imported under its name."""

    def row(corpus: str, name: str) -> Json:
        own = find_system(_checkpoint(prefix, corpus, name)) if name in SYSTEMS else None
        return {
            "published": dict(zip(overlap.MEASURES, PUBLISHED[corpus][name], strict=True)),
            "measured": _measured(own or find_recording(name), tests[corpus]),
        }

    return {
        corpus: {
            "judge": find_checkpoint(_checkpoint(prefix, corpus, "ugro")).training["judge"]["id"],
            "systems": {name: row(corpus, name) for name in PUBLISHED[corpus]},
        }
        for corpus in tests
    }


def tables(results: Json) -> Iterator[Table]:
    for name, result in results["satisfaction"].items():
        yield Table(
            f"Table 1, {name}",
            f"Replies: {result['measured']['replies']:,}. This held-out fifth is not the paper's split.",
            ["", "Accuracy", "Precision", "Recall", "Macro-F1"],
            accuracy.beside_published(result["judge"], name, result["measured"]),
        )
    for corpus, result in results["replies"].items():
        form = _FORMS[corpus]
        yield Table(
            f"Table 2, {corpus}, {overlap.FORMS[form]}",
            f"ugro-sl is the paper's UGRO-. The judge that trained ugro is {result['judge']}. The paper "
            "does not say how it normalised text, so compare differences and not levels.",
            ["", "Turns", *(header for name in overlap.MEASURES.values() for header in (name, "published"))],
            [[name, *_cells(row, form)] for name, row in result["systems"].items()],
        )


def _cells(row: Json, form: str) -> Iterator[str]:
    measured = row["measured"] or {}
    yield figure(measured.get("turns"), None, ",")
    for what in overlap.MEASURES:
        yield from (overlap.points(measured.get(form), what), overlap.points(row["published"], what))

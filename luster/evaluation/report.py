"""One HTML file with a simulation's tables, plots and failed dialogues. It loads nothing from elsewhere."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from itertools import chain, zip_longest
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from luster.evaluation.plots import plots
from luster.evaluation.simulation import Outcome, Run
from luster.evaluation.summary import Summary, first_failure
from luster.evaluation.tables import CAVEAT, tables
from luster.world.goals_card import goal_card

MOST_SHOWN = 300  # failed dialogues for each system; more would make the page slow to open


def render_report(runs: Sequence[Run], summaries: dict[str, Summary]) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(
        summaries=summaries,
        caveat=CAVEAT,
        tables=tables(summaries),
        plots=[(title, b64encode(image).decode()) for title, image in plots(runs, summaries)],
        failures={run.system: _failures(run) for run in runs},
        goal_card=goal_card,
        first_failure=first_failure,
    )


def default_path(runs: Sequence[Run]) -> Path:
    """Beside the dialogues, under a name that only the same comparison shares."""
    key = hashlib.sha256(str([(run.file.name, len(run.outcomes)) for run in runs]).encode())
    return runs[0].file.with_name(f"report-{key.hexdigest()[:12]}.html")


def _failures(run: Run) -> dict[str, list[Outcome]]:
    """The failed dialogues by cause. Where there are too many, the commonest causes lose some."""
    causes: dict[str, list[Outcome]] = {}
    for outcome in run.outcomes:
        if not outcome.verdict.passed:
            causes.setdefault(first_failure(outcome).cause, []).append(outcome)
    in_turn = [outcome for outcome in chain(*zip_longest(*causes.values())) if outcome]
    shown = {outcome.episode.goal.id for outcome in in_turn[:MOST_SHOWN]}
    return {cause: [o for o in group if o.episode.goal.id in shown] for cause, group in causes.items()}

"""The Results page: one source's leaderboard, outcomes, agreement and bias, each with its downloads."""

from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlencode

import gradio as gr
from fastapi import APIRouter, Query
from starlette.responses import Response

from luster.arena.arena import Arena
from luster.ui.parts import attachment, on, panel
from luster.ui.rendering import render

if TYPE_CHECKING:
    from luster.results.evidence import Evidence

_VOTES_ON = [("All", "all"), ("Replies", "replies"), ("Dialogues", "dialogues")]
_REFEREE_SECONDS = 3.0  # for each visit


def build(arena: Arena, blocks: gr.Blocks) -> None:
    with gr.Row(elem_classes="toolbar"):
        # The lists are filled in when the page loads, and `Evidence` checks what is chosen from them.
        study, source = (
            gr.Dropdown([], value="", label=label, allow_custom_value=True)
            for label in ("Study", "Labels from")
        )
        votes_on = gr.Radio(_VOTES_ON, value="all", label="Votes on")
        refresh = gr.Button("Refresh")
    report = panel("report", render("results/waiting"))
    shown = gr.State(["", "", "all"])  # what the three controls said when the report was drawn

    def draw(study_name: str, source_name: str, votes: Any) -> list[Any]:
        from feedback_db.results import studies
        from luster.results.evidence import Evidence, Scope
        from luster.results.success import referee_chats

        evidence = Evidence(arena.store, Scope(source_name, [study_name] if study_name else [], votes))
        referee_chats(evidence, _REFEREE_SECONDS)
        sources = [(name, name) for name in evidence.available]
        if sum(name.startswith("import:") for name in evidence.available) > 1:
            sources.append(("All imports", "import"))
        source_name = evidence.scope.source if sources else ""
        offered = [("All", ""), *((name, name) for name in studies(arena.store))]
        lists = [gr.update(value=study_name, choices=offered), gr.update(value=source_name, choices=sources)]
        return [*lists, report_html(evidence), [study_name, source_name, votes]]

    def arrive(request: gr.Request) -> list[Any]:
        return draw(dict(request.query_params).get("study", ""), "", "all")

    def choose(before: list[str], study_name: str, source_name: str, votes: str) -> Any:
        if [study_name, source_name, votes] == before:  # a list also reports "input" when it loses the focus
            return gr.skip()
        return draw(study_name, source_name if study_name == before[0] else "", votes)

    controls, drawn = [study, source, votes_on], [study, source, report, shown]
    waiting = {"show_progress": "minimal", "show_progress_on": report, "trigger_mode": "always_last"}
    on([blocks.load], arrive, outputs=drawn)
    on([control.input for control in controls], choose, [shown, *controls], drawn, **waiting)
    on([refresh.click], draw, controls, drawn, **waiting)


def report_html(evidence: "Evidence") -> str:
    from luster.results.plots import inline_emotion
    from luster.results.report import Report
    from luster.results.tables import filled_tables

    scope, report = evidence.scope, Report(evidence)
    query = urlencode({"source": scope.source, "study": scope.studies, "votes_on": scope.votes_on}, True)
    tables, chart = filled_tables(report), inline_emotion(report)
    return render("results/report", report=report, tables=tables, chart=chart, query=query)


def routes(arena: Arena) -> APIRouter:
    router = APIRouter()

    @router.get("/results/{name}")
    def download(
        name: str,
        study: Annotated[list[str], Query(default_factory=list)],
        source: str = "",
        votes_on: Literal["all", "replies", "dialogues"] = "all",
    ) -> Response:
        from luster.results.downloads import write_file
        from luster.results.evidence import Evidence, Scope
        from luster.results.report import Report

        report = Report(Evidence(arena.store, Scope(source, study, votes_on)))
        return attachment(name, lambda path: write_file(report, name, path))

    return router

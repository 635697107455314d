"""The Results page: one source's leaderboard, outcomes, agreement and bias, each with its downloads."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import gradio as gr
from fastapi import APIRouter, Query
from starlette.responses import Response

from luster.arena.arena import Arena
from luster.ui.parts import attachment, on, panel
from luster.ui.rendering import render

_VOTES_ON = [("All", "all"), ("Replies", "replies"), ("Dialogues", "dialogues")]
_REFEREE_SECONDS = 1.0  # for each visit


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

    def draw(chosen_study: str, chosen_source: str, chosen_votes: Any) -> tuple[Any, ...]:
        from feedback_db.results import studies
        from luster.results.evidence import Evidence, Scope
        from luster.results.plots import inline_emotion
        from luster.results.report import Report
        from luster.results.success import referee_chats
        from luster.results.tables import filled_tables

        evidence = Evidence(
            arena.store, Scope(chosen_source, [chosen_study] if chosen_study else [], chosen_votes)
        )
        referee_chats(evidence, _REFEREE_SECONDS)
        scope, found = evidence.scope, Report(evidence)
        query = urlencode({"source": scope.source, "study": scope.studies, "votes_on": scope.votes_on}, True)
        sources = [(name, name) for name in evidence.available]
        if sum(name.startswith("import:") for name in evidence.available) > 1:
            sources.append(("All imports", "import"))
        return (
            gr.update(
                value=chosen_study, choices=[("All", ""), *((name, name) for name in studies(arena.store))]
            ),
            gr.update(value=scope.source if sources else "", choices=sources),
            render(
                "results/report",
                report=found,
                tables=filled_tables(found),
                chart=inline_emotion(found),
                query=query,
            ),
        )

    def arrive(request: gr.Request) -> tuple[Any, ...]:
        linked = dict(request.query_params)
        return draw(linked.get("study", ""), linked.get("source", ""), "all")

    controls, drawn = [study, source, votes_on], [study, source, report]
    on([blocks.load], arrive, outputs=drawn)
    on(
        [study.select],
        lambda name, _, votes: draw(name, "", votes),
        controls,
        drawn,
        trigger_mode="always_last",
    )
    on([source.select, votes_on.input, refresh.click], draw, controls, drawn, trigger_mode="always_last")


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

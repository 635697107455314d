"""The Data page: search everyone's conversations, read one with its labels, export them, and import more."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any
from urllib.parse import urlencode

import gradio as gr
from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from feedback_db import Store, search
from feedback_db.exporting import SUFFIXES, encoding_of, export_rows, write_rows
from feedback_db.formats.tables import left_out
from feedback_db.results import studies
from feedback_db.search import Search
from luster.arena.arena import Arena
from luster.feedback_import import import_feedback, report_lines
from luster.types import LusterError
from luster.ui.guard import OWNER_REQUEST_BYTES
from luster.ui.parts import attachment, on, panel
from luster.ui.rendering import render

_FIELDS = ("text", "rater", "source", "study", "system", "having")  # of the controls, and of an address
_HAVING = {name: name.replace("-", " ").capitalize() for name in search.HAVING}
_FORMATS = {
    "csv": "Labels (CSV)",
    "turns": "Turns (CSV)",
    "votes": "Votes (CSV)",
    "full": "Everything (JSON Lines)",
    "preference": "trl preference",
    "kto": "trl KTO",
    "sft": "trl SFT",
}
_MARK = """element.addEventListener("click", ({ target }) => {
  const opened = target.closest("[data-event=open]");
  if (opened) element.querySelectorAll(".entry").forEach((row) => (row.ariaCurrent = row === opened));
});"""
# On a phone the conversation is below the list.
_FOLLOW = """watch("value", () => {
  if (innerWidth <= 900 && element.querySelector("[data-opened]")) element.scrollIntoView();
});"""

# The size is checked here too, because a browser that is still sending may never read the refusal.
_UPLOAD = """element.addEventListener("change", async ({ target }) => {
  const [file] = target.files, status = element.querySelector("[role=status]");
  const say = (className, textContent) => Object.assign(status, { className, textContent, hidden: false });
  target.value = "";
  if (file.size > target.dataset.limit) return say("problem", target.dataset.refusal);
  say("notice", `Importing ${file.name}…`);
  const { told, problem } = await fetch(`/data/import?name=${encodeURIComponent(file.name)}`, {
    method: "POST", body: file,
  }).then((response) => response.json()).catch(() => ({ problem: "The app did not answer. Try again." }));
  say(told ? "notice" : "problem", told ?? problem);
  if (told) trigger("imported");
});"""
_FILE_NAME = Query(pattern=r"^[^/\\:\x00]*[^/\\:\x00.]$", max_length=200)


def build(arena: Arena, blocks: gr.Blocks) -> None:
    store = arena.store
    with gr.Row(elem_classes="toolbar"):
        boxes = [
            gr.Textbox(label="Search", placeholder="Messages, replies and comments", max_lines=1, scale=2),
            gr.Textbox(label="Rater", placeholder="Pseudonym or ID", max_lines=1, min_width=130),
        ]
        lists = [
            gr.Dropdown([("Any", "")], value="", label=label, allow_custom_value=True, min_width=130)
            for label in ("Source", "Study", "System", "Has")
        ]
        submit = gr.Button("Search", variant="primary")
        browse = gr.Button("Import a file")
    upload = panel("upload", render("results/upload", limit=OWNER_REQUEST_BYTES), script=_UPLOAD)
    exports = panel("exports")
    with gr.Row(elem_id="shelf"):
        found = panel("found", render("results/waiting"), events=["open", "turn"], script=_MARK)
        reading = panel("reading", script=_FOLLOW)
    shown = gr.State({})  # the fields of the search that is drawn
    controls, drawn = [*boxes, *lists], [exports, found, reading, shown]

    def arrive(request: gr.Request) -> list[Any]:
        return afresh(dict(request.query_params))

    def afresh(given: Mapping[str, Any]) -> list[Any]:
        fields, (sources, systems) = _fields(given), search.choices(store)
        options = [*({name: name for name in names} for names in (sources, studies(store), systems)), _HAVING]
        updates = [gr.update(value=value) for value in fields.values()]
        for update, names in zip(updates[len(boxes) :], options, strict=True):
            update["choices"] = [("Any", ""), *((label, name) for name, label in names.items())]
        return [*updates, *listing(store, fields)]

    def turn(clicked: gr.EventData) -> list[Any]:
        return listing(store, clicked.fields, int(clicked.page))

    def read(clicked: gr.EventData) -> str:
        comparison = search.any_comparison(store, int(clicked.chat))
        return render("results/conversation", comparison=comparison, opened=True, left_out=_reasons(store))

    def ask(*values: str) -> list[Any]:
        return listing(store, dict(zip(_FIELDS, values, strict=True)))

    def choose(before: dict[str, str], *values: str) -> Any:
        # A list also reports "input" when it loses the focus, which must not undo a click on the results.
        return gr.skip() if list(before.values()) == list(values) else ask(*values)

    on([blocks.load], arrive, outputs=[*controls, *drawn])
    browse.click(None, js="() => document.querySelector('#upload input').click()")
    on([upload.imported], lambda: afresh({}), outputs=[*controls, *drawn])
    on([submit.click, *(box.submit for box in boxes)], ask, controls, drawn, trigger_mode="always_last")
    on([choice.input for choice in lists], choose, [shown, *controls], drawn, trigger_mode="always_last")
    on([found.turn], turn, outputs=drawn)
    on([found.open], read, outputs=[reading], trigger_mode="always_last")


def routes(arena: Arena) -> APIRouter:
    router = APIRouter()

    @router.get("/data/export/{form}")
    def export(form: str, request: Request) -> Response:
        if form not in SUFFIXES:
            raise LusterError(f"The formats are {', '.join(SUFFIXES)}.")
        rows = export_rows(arena.store, form, _search(_fields(request.query_params)), Counter())

        def write(path: Path) -> None:
            with closing(rows), path.open("w", encoding=encoding_of(form), newline="") as file:
                if not write_rows(rows, form, file):
                    raise LusterError(f"These conversations hold nothing for the format {_FORMATS[form]}.")

        return attachment(f"luster-{form}{SUFFIXES[form]}", write)

    @router.post("/data/import")
    async def import_(name: Annotated[str, _FILE_NAME], request: Request) -> dict[str, str]:
        with TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(await request.body())
            report = await run_in_threadpool(import_feedback, arena.store, path)
        return {"told": " ".join(report_lines(report))}

    return router


def _fields(given: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(given.get(name) or "") for name in _FIELDS}


def _search(fields: dict[str, str]) -> Search:
    text, rater, source, study, system, having = fields.values()
    return Search(text, [source] if source else [], [study] if study else [], rater, system, having)


def _reasons(store: Store) -> Callable[..., str]:
    return partial(left_out, exclusions=search.exclusions(store))


def listing(store: Store, given: Mapping[str, Any], page: int = 0) -> list[Any]:
    """The exports, a page of the list and its first conversation as HTML, and the search's fields."""
    fields = _fields(given)
    found, reasons = search.find(store, _search(fields), page), _reasons(store)
    query = urlencode({name: value for name, value in fields.items() if value})
    first = next(iter(found.comparisons), None)
    return [
        render("results/exports", found=found, formats=_FORMATS, query=query),
        render("results/found", found=found, fields=fields, size=search.PAGE_SIZE, left_out=reasons),
        render("results/conversation", comparison=first, opened=False, left_out=reasons) if first else "",
        fields,
    ]

"""The Studies page: each study's progress and link, and a form over a study's settings."""

from typing import Any, get_args
from urllib.parse import urlsplit

import gradio as gr
from fastapi import APIRouter
from starlette.responses import Response

from feedback_db.records import CorrectionKind
from feedback_db.studies import Studies
from luster.arena.arena import Arena
from luster.arena.chats import DEFAULT_PAIR
from luster.study import design, progress
from luster.study.settings import Asked, Settings, as_toml, checked
from luster.ui.parts import attachment, on, panel, tell, warn
from luster.ui.peers import is_loopback
from luster.ui.rendering import render

_REFRESH_SECONDS = 5
_MAIN = (
    ("name", "mode"),
    ("systems",),
    ("conversations",),
    ("raters", "comparisons", "goals", "raters_per_item"),
    ("questions",),
    ("corrections",),
    ("consent",),
)
_MORE = (
    ("platform", "completion_code", "reveal"),
    ("attention_checks", "min_seconds", "abandon_minutes"),
    ("goal_set", "tasks_per_goal", "min_messages", "seed"),
    ("instructions",),
)
_FOR_ANNOTATION = {"conversations", "raters_per_item", "corrections"}
_FOR_CHATS = {"systems", "goals", "goal_set", "tasks_per_goal", "min_messages"}
_EVENTS = ("measure", "begin", "end", "amend", "reuse", "discard")
_WAITING = """element.addEventListener("click", ({ target }) => {
  if (target.dataset.event === "measure") target.textContent = "Asking the systems…";
});"""


def _caption(word: str) -> str:
    return {"mturk": "MTurk"}.get(word, word.replace("_", " ").capitalize())


def _control(key: str) -> Any:
    field = Settings.model_fields[key]
    told = {
        "label": _caption(key),
        "info": str(field.description).removeprefix("Annotation: "),
        "interactive": True,
    }
    if key in ("systems", "conversations"):
        return gr.Dropdown([], multiselect=True, allow_custom_value=True, **told)
    if key in ("questions", "corrections"):
        words = get_args(Asked if key == "questions" else CorrectionKind)
        return gr.CheckboxGroup([(_caption(word), word) for word in words], **told)
    if words := get_args(field.annotation):
        return gr.Dropdown([(_caption(word), word) for word in words], filterable=False, **told)
    if field.annotation is int:
        return gr.Number(min_width=110, **told)
    lines = {"consent": 6, "instructions": 2}.get(key, 1)
    return gr.Textbox(lines=lines, max_lines=1 if lines == 1 else 20, **told)


def _unused_in(mode: str) -> set[str]:
    return _FOR_CHATS if mode == "annotation" else _FOR_ANNOTATION


def _listing(arena: Arena, measuring: set[str]) -> str:
    studies = [(study, progress.progress(arena.store, study)) for study in design.all_studies(arena.store)]
    local = is_loopback(urlsplit(arena.address).hostname or "")
    return render("studies", studies=studies, address=arena.address, local=local, measuring=measuring)


def build(arena: Arena, blocks: gr.Blocks) -> None:
    store = arena.store
    controls: dict[str, Any] = {}
    measuring: set[str] = set()  # the drafts whose systems are being compared

    def listed() -> str:
        return _listing(arena, measuring)

    def lay_out(rows: tuple[tuple[str, ...], ...]) -> None:
        for row in rows:
            with gr.Row():
                controls.update({key: _control(key) for key in row})

    with gr.Row(elem_id="study-columns"):
        with gr.Column():
            listing = panel("studies", events=_EVENTS, script=_WAITING)
        with gr.Column(elem_id="study-form"):
            heading, editing = panel("study-heading"), gr.State("")
            lay_out(_MAIN)
            with gr.Accordion("Platform, exclusion rules and more", open=False):
                lay_out(_MORE)
            with gr.Row(elem_classes="toolbar"):
                save, clear = gr.Button("Save as a draft", variant="primary"), gr.Button("Clear")
    form = [heading, editing, *controls.values()]

    def filled(settings: Settings | None = None, name: str = "") -> dict[Any, Any]:
        values = (settings or Settings(name="new", systems=list(DEFAULT_PAIR))).model_dump() | {"name": name}
        opened = [study.name for study in design.all_studies(store) if study.checkpoints]
        choices = {"systems": arena.loader.names(), "conversations": [*opened, *store.sources()]}
        changes = {
            controls[key]: gr.update(
                value=value,
                visible=key not in _unused_in(values["mode"]),
                **({"choices": choices[key]} if key in choices else {}),
            )
            for key, value in values.items()
        }
        return changes | {editing: name, heading: f"<h2>{'Edit the draft' if name else 'A new study'}</h2>"}

    def shaped(mode: str) -> dict[Any, Any]:
        return {
            controls[key]: gr.update(visible=key not in _unused_in(mode))
            for key in _FOR_ANNOTATION | _FOR_CHATS
        }

    def keep(edited: str, *values: Any) -> dict[Any, Any]:
        fields = dict(zip(controls, values, strict=True))
        unused = _unused_in(fields["mode"])
        settings = checked(
            {key: value for key, value in fields.items() if key not in unused and value is not None}
        )
        design.create(store, settings, replace=settings.name == edited)
        tell(f"Saved {settings.name} as a draft.")
        return filled() | {listing: listed()}

    def measure(clicked: gr.EventData) -> str:
        measuring.add(clicked.name)
        try:
            design.preview(store, design.find(store, clicked.name), arena.loader.system)
        except Exception as error:  # the listing must be drawn again, to take back "Asking"
            warn(error)
        measuring.discard(clicked.name)
        return listed()

    def begin(clicked: gr.EventData) -> str:
        if design.needs_preview(design.find(store, clicked.name)):
            tell("A system has changed, so its replies are compared again. Look, and then open the study.")
            return measure(clicked)
        arena.loader.preload(*design.open_study(store, clicked.name).checkpoints.values())
        return listed()

    def end(clicked: gr.EventData) -> str:
        design.close_study(store, clicked.name)
        return listed()

    def discard(clicked: gr.EventData) -> dict[Any, Any]:
        kept = reuse(clicked)
        Studies(store).delete(clicked.name)
        tell(f"Deleted {clicked.name}. Its settings are in the form.")
        return kept | {listing: listed()}

    def amend(clicked: gr.EventData) -> dict[Any, Any]:
        return filled(design.find(store, clicked.name).settings, clicked.name)

    def reuse(clicked: gr.EventData) -> dict[Any, Any]:
        return filled(design.find(store, clicked.name).settings)

    on([listing.measure], measure, (), [listing])
    on([listing.begin], begin, (), [listing])
    on([listing.end], end, (), [listing])
    on([listing.discard], discard, (), [listing, *form])
    on([listing.amend], amend, (), form)
    on([listing.reuse], reuse, (), form)
    on([blocks.load], lambda: filled() | {listing: listed()}, (), [listing, *form])
    on([gr.Timer(_REFRESH_SECONDS).tick], listed, (), [listing])
    on([controls["mode"].input], shaped, [controls["mode"]], form)
    on([clear.click], lambda: filled(), (), form)
    on([save.click], keep, [editing, *controls.values()], [listing, *form])


def routes(arena: Arena) -> APIRouter:
    router = APIRouter(prefix="/studies/{name}")

    @router.get("/approvals.csv")
    def approvals(name: str) -> Response:
        rows = progress.approvals(arena.store, design.find(arena.store, name))
        return attachment(f"{name}-approvals.csv", lambda path: progress.write_approvals(rows, path))

    @router.get("/settings.toml")
    def settings(name: str) -> Response:
        text = as_toml(design.find(arena.store, name).settings)
        return attachment(f"{name}.toml", lambda path: path.write_text(text, "utf-8"))

    return router


def start(arena: Arena) -> None:
    """After a restart, raters in the middle of a chat are waiting for these."""
    for study in design.all_studies(arena.store):
        if study.status == "open":
            arena.loader.preload(*study.checkpoints.values())

"""The Systems page: every system, and a form over the settings file's entries."""

import time
import tomllib
from typing import Any, NamedTuple

import gradio as gr
import tomlkit

from luster.arena.arena import Arena
from luster.arena.problems import explain
from luster.model.checkpoints import SHIPPED, Checkpoint, checkpoint_names, find_checkpoint
from luster.settings import read_section, remove_entry, settings_file
from luster.systems.outside.entries import FNCTOD, KINDS, SECTION, save_system
from luster.systems.registry import list_systems, problem_of, settings_problems
from luster.types import Conversation, LusterError, finished_turns
from luster.ui.parts import on, panel, tell
from luster.ui.rendering import render

_KINDS = {
    "huggingface": "Hugging Face model or adapter",
    "endpoint": "OpenAI-compatible endpoint",
    FNCTOD: "FnCTOD on an endpoint",
    "python": "Python class",
}
_FIELDS = {
    "url": ("Address", "http://127.0.0.1:8000/v1"),
    "model": ("Model", "Its name"),
    "key_variable": ("Environment variable that holds the key, if any", "OPENAI_API_KEY"),
    "class": ("Class", "/path/to/file.py:MySystem, or package.module:MySystem"),
}
_QUESTION = "Hello, what is there to see in the centre of town?"
_SCRIPT = """element.addEventListener("click", ({ target }) => {
  if (target.dataset.event === "attempt") target.textContent = "Trying…";
  if (target.dataset.event === "amend") document.querySelector("#system-form").scrollIntoView(false);
});"""


class _Tried(NamedTuple):
    name: str
    reply: str
    problem: str
    seconds: float


def _settings_of(kind: str) -> list[str]:
    return [field.alias or name for name, field in KINDS[kind].model_fields.items() if name != "kind"]


def _origin(checkpoint: Checkpoint) -> str:
    if checkpoint.folder.parent == SHIPPED:
        return "Comes with LUSTER"
    start = checkpoint.parent.partition("@")[0] if checkpoint.parent else checkpoint.backbone
    return f"Trained on {checkpoint.created[:10]}" + (f", from {start}" if start else "")


def _table(tried: _Tried | None = None) -> str:
    try:
        entries = read_section(SECTION)
    except LusterError:
        entries = {}  # it is among the problems
    rows = [
        (info, "" if info.ready else problem_of(info.name), entries.get(info.name)) for info in list_systems()
    ]
    checkpoints = set(checkpoint_names())
    origins = {
        info.name: _origin(find_checkpoint(info.name))
        for info, problem, _ in rows
        if info.name in checkpoints and not problem
    }
    values = {"problems": settings_problems(), "file": settings_file(), "question": _QUESTION}
    return render("systems", rows=rows, origins=origins, tried=tried, FNCTOD=FNCTOD, **values)


def build(arena: Arena, blocks: gr.Blocks) -> None:
    table = panel("systems", events=("attempt", "amend", "forget"), script=_SCRIPT)
    editing = gr.State("")
    with gr.Column(elem_id="system-form"):
        guide = panel("system-guide")
        kind = gr.Radio([(label, kind) for kind, label in _KINDS.items()], value="huggingface", label="Kind")
        with gr.Row():
            name = gr.Textbox(label="Name", placeholder="my-system", max_lines=1)
            boxes = {
                field: gr.Textbox(label=label, placeholder=example, max_lines=1, visible=field == "model")
                for field, (label, example) in _FIELDS.items()
            }
        more = gr.Textbox(label="More settings", placeholder="timeout = 120", lines=2)
        with gr.Row(elem_classes="toolbar"):
            save, clear = gr.Button("Save", variant="primary"), gr.Button("Clear")
    shape = [guide, more, *boxes.values()]
    form = [editing, kind, name, *shape]

    def shaped(chosen: str, values: dict[Any, str] | None = None) -> dict[Any, Any]:
        settings = _settings_of(chosen)
        changes: dict[Any, dict[str, Any]] = {
            box: {"visible": field in settings} for field, box in boxes.items()
        }
        changes[more] = {"info": f"TOML, one a line: {', '.join(sorted(set(settings) - set(_FIELDS)))}"}
        for box, value in (values or {}).items():
            changes[box]["value"] = value
        return {guide: render("system_guide", kind=chosen)} | {b: gr.update(**c) for b, c in changes.items()}

    def filled(called: str = "", entry: Any = None) -> dict[Any, Any]:
        rest = dict(entry) if isinstance(entry, dict) else {}
        chosen = str(rest.pop("kind", called))
        chosen = chosen if chosen in KINDS else "huggingface"
        values = {box: str(rest.pop(field, "")) for field, box in boxes.items()}
        return {editing: called, name: called, kind: chosen} | shaped(
            chosen, values | {more: tomlkit.dumps(rest)}
        )

    def amend(clicked: gr.EventData) -> dict[Any, Any]:
        return filled(clicked.name, read_section(SECTION).get(clicked.name))

    def forget(clicked: gr.EventData) -> dict[Any, Any]:
        kept = amend(clicked)
        remove_entry(SECTION, clicked.name)
        tell(f"Removed {clicked.name}. Its settings are in the form, and Save brings it back.")
        return kept | {table: _table()}

    def attempt(clicked: gr.EventData) -> str:
        began, reply, problem = time.monotonic(), "", ""
        try:
            [turn] = finished_turns(arena.loader.system(clicked.name), [Conversation().with_user(_QUESTION)])
            reply = turn.response
        except Exception as error:
            problem = explain(error)
        return _table(_Tried(clicked.name, reply, problem, time.monotonic() - began))

    def keep(edited: str, chosen: str, called: str, toml: str, *texts: str) -> dict[Any, Any]:
        try:
            others = tomllib.loads(toml)
        except tomllib.TOMLDecodeError as error:
            raise LusterError(f"More settings is not TOML: {error}.") from None
        typed = zip(boxes, (text.strip() for text in texts), strict=True)
        fields = {field: text for field, text in typed if text and field in _settings_of(chosen)}
        save_system(called := called.strip(), {"kind": chosen} | fields | others, replacing=called == edited)
        tell(f"Saved {called}. The arena offers it now.")
        return filled() | {table: _table()}

    on([blocks.load], lambda: filled() | {table: _table()}, (), [table, *form])
    on([kind.input], lambda chosen: shaped(chosen), [kind], shape)
    on([clear.click], lambda: filled(), (), form)
    on([table.amend], amend, (), form)
    on([table.forget], forget, (), [table, *form])
    on([table.attempt], attempt, (), [table])
    on([save.click], keep, [editing, kind, name, more, *boxes.values()], [table, *form])

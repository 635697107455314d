"""What the owner's pages are built from: server-drawn panels, handlers, toasts and downloads."""

import functools
import html
import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.background import BackgroundTask
from starlette.responses import FileResponse

from luster.arena.problems import explain
from luster.ui.pages import PAGES
from luster.ui.rendering import render

# No limit: a handler mostly waits, and Gradio's default would serve one browser at a time.
EVENT_OPTIONS = {"api_visibility": "private", "show_progress": "hidden", "concurrency_limit": None}

# Gradio finds a panel's events by their quoted names in its script.
_BUTTONS = """element.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-event]");
  if (button && %s.includes(button.dataset.event)) {
    trigger(button.dataset.event, JSON.parse(button.dataset.with ?? "{}"));
  }
});
"""


def panel(elem_id: str, content: str = "", events: Sequence[str] = (), script: str = "") -> gr.HTML:
    """A `<button data-event="stop" data-with='{"job": 3}'>` in it fires `panel.stop` with that data."""
    script = _BUTTONS % json.dumps(list(events)) + script
    return gr.HTML(content, elem_id=elem_id, js_on_load=script, apply_default_css=False)


def masthead(path: str, script: str = "") -> gr.HTML:
    """It also names the browser's tab, because Gradio gives every page one title."""
    naming = f"document.title = {json.dumps(f'{PAGES[path]} · LUSTER')};\n"
    return panel("masthead", render("masthead", view=None, current=path), script=naming + script)


def on(
    triggers: Sequence[Any], fn: Callable[..., Any], inputs: Any = (), outputs: Any = (), **options: Any
) -> None:
    """Call `fn` on each trigger. If it fails, the page stays as it is and a toast says why."""

    @functools.wraps(fn)  # Gradio reads the signature, to pass the request and the event's data
    def handle(*values: Any) -> Any:
        try:
            return fn(*values)
        except Exception as error:
            warn(error)
            return gr.skip() if outputs else None

    for listen in triggers:  # `gr.on` cannot take a panel's own events
        listen(handle, inputs or None, outputs or None, **EVENT_OPTIONS | options)


def tell(text: str) -> None:
    gr.Info(html.escape(text), duration=5)  # a toast is HTML


def warn(error: Exception) -> None:
    gr.Warning(html.escape(explain(error)), duration=8)


def attachment(name: str, write: Callable[[Path], object]) -> FileResponse:
    """A download of the file that `write` makes. It is whole before it is sent, so a failure is a message."""
    folder = tempfile.mkdtemp(prefix="luster-")
    path = Path(folder, f"download{Path(name).suffix}")
    try:
        write(path)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return FileResponse(path, filename=name, background=BackgroundTask(shutil.rmtree, folder))

"""Putting the app together: the raters' routes, the owner's pages, and the guard before both."""

import warnings
from importlib import import_module
from importlib.resources import files
from types import ModuleType

import gradio as gr
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from luster.arena.arena import Arena
from luster.arena.limits import TooFast
from luster.arena.problems import EXPECTED, explain
from luster.home import home
from luster.ui import rater_routes
from luster.ui.guard import OPEN_PATHS, STATIC, GradioRoutes, Guard, refusal, too_fast
from luster.ui.owner import Owner
from luster.ui.pages import PAGES
from luster.ui.parts import masthead
from luster.ui.theme import THEME, plain_styles, style_element


def page_modules() -> dict[str, ModuleType]:
    return {path: import_module(f"luster.ui.{title.lower()}_page") for path, title in PAGES.items()}


def build_site(arena: Arena, owner: Owner) -> Guard:
    return Guard(_open_app(arena, owner), _owner_app(arena), owner, arena.address)


def _open_app(arena: Arena, owner: Owner) -> FastAPI:
    app, styles = _app(), plain_styles()
    app.include_router(owner.routes())
    app.include_router(rater_routes.routes(arena))
    app.get(f"{STATIC}plain.css")(lambda: Response(styles, media_type="text/css"))
    app.mount(f"{STATIC}fonts", StaticFiles(packages=[("gradio", "templates/frontend/static/fonts")]))
    app.mount(STATIC, StaticFiles(packages=[(__package__, "public")]))
    return app


def _owner_app(arena: Arena) -> FastAPI:
    app, blocks = _app(), _blocks(arena)
    for module in page_modules().values():
        if hasattr(module, "routes"):
            app.include_router(module.routes(arena))
    # Gradio's queue would look for work a thousand times a second, and take Python's lock from the engines.
    queue, blocks.api_open = blocks._queue, False  # `blocks.queue` would build another whole server
    queue.sleep_when_free, queue.progress_update_sleep_when_free = 0.02, 1.0
    warnings.filterwarnings("ignore", "SSR mode is not supported")  # Gradio says so even when it is off
    # Each safety setting is spelled out, because one left out is read from the environment.
    gr.mount_gradio_app(
        app,
        blocks,
        "/",
        ssr_mode=False,
        mcp_server=False,
        pwa=False,
        enable_monitoring=False,
        run_history=False,
        show_error=False,
        footer_links=[],
        app_kwargs={"middleware": [Middleware(GradioRoutes)]},
        theme=THEME,
        head=style_element(),
        favicon_path=str(files(__package__) / "public" / "icon.svg"),
    )
    blocks.config["connect_heartbeat"] = False  # each tab would hold one of a browser's six connections
    return app


def _blocks(arena: Arena) -> gr.Blocks:
    with gr.Blocks(title="LUSTER", analytics_enabled=False, fill_width=True) as blocks:
        for path, module in page_modules().items():
            if name := path[1:]:
                # What `blocks.route` does. It needs a `with` for each page, and each builds a whole server.
                blocks.pages.append((name, PAGES[path], True))
                blocks.current_page = name
            gr.Navbar(visible=False)
            if path in ("/", "/simulator"):  # these redraw their masthead, with the count of labels
                module.build(arena, blocks)
            else:
                masthead(path)
                with gr.Column(elem_id=f"page-{name}", elem_classes="page"):
                    module.build(arena, blocks)
    return blocks


def _app() -> FastAPI:
    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, TooFast):
            return too_fast(request, error)
        if isinstance(error, HTTPException):
            return refusal(request, error.status_code, error.detail)
        if isinstance(error, RequestValidationError):
            [first, *_] = error.errors()
            return refusal(request, 400, f"The request's {first['loc'][-1]} is wrong: {first['msg']}.")
        problem = explain(error)
        if request.url.path.startswith(OPEN_PATHS):  # the folder's name often holds the owner's
            problem = problem.replace(str(home()), "LUSTER_HOME")
        return refusal(request, 400 if isinstance(error, EXPECTED) else 500, problem)

    return FastAPI(
        openapi_url=None,
        redirect_slashes=False,  # behind a proxy, the redirect would lead to the proxy's own target
        exception_handlers=dict.fromkeys(
            (*EXPECTED, OSError, HTTPException, RequestValidationError, 500), refuse
        ),
    )

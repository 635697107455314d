"""Building the app and serving it."""

import os
import sys
from pathlib import Path

import gradio as gr
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from luster.arena.arena import Arena
from luster.arena.chats import DEFAULT_PAIR
from luster.arena.loading import Loader
from luster.feedback import open_store
from luster.types import LusterError
from luster.ui.arena_page import ArenaPage
from luster.ui.guard import Guard
from luster.ui.rendering import PAGES
from luster.ui.simulator_page import SimulatorPage
from luster.ui.theme import THEME, style_element

_MAX_REQUEST_BYTES = 4_000_000  # far over any message, so that a long paste gets the rule's own words


def serve(port: int | None, browser: bool) -> None:
    """Until Ctrl-C, which ends the process."""
    arena = Arena(open_store(), Loader())
    blocks = launch(arena, port, browser)
    print(f"LUSTER is at {blocks.local_url} (Ctrl-C stops it)", flush=True)
    arena.loader.preload(*DEFAULT_PAIR)
    blocks.block_thread()
    # Python's own shutdown aborts if a loading thread is inside torch. Every label is already committed.
    sys.stdout.flush()
    os._exit(0)


def launch(arena: Arena, port: int | None = None, browser: bool = False) -> gr.Blocks:
    """Serve from a background thread."""
    with gr.Blocks(title="LUSTER", analytics_enabled=False, fill_width=True) as blocks:
        ArenaPage(arena, blocks)
    with blocks.route(PAGES[SimulatorPage.path], SimulatorPage.path) as page:
        SimulatorPage(arena, page)
    guards = [Middleware(Guard, PAGES), Middleware(RequestBodyLimitMiddleware, _MAX_REQUEST_BYTES)]
    try:
        # Each safety setting is spelled out, because one left out is read from the environment.
        blocks.queue(api_open=False).launch(
            server_name="127.0.0.1",
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            pwa=False,
            enable_monitoring=False,
            run_history=False,
            footer_links=[],
            app_kwargs={"middleware": guards},
            theme=THEME,
            head=style_element(),
            favicon_path=Path(__file__).with_name("icon.svg"),
            inbrowser=browser,
            prevent_thread_lock=True,
            quiet=True,
        )
    except OSError as error:
        raise LusterError(
            f"Port {port or 7860} is in use or not allowed. Choose another with --port."
        ) from error
    return blocks

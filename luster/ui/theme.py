"""The look of the pages: Gradio's own controls in the colours of `styles/root.css`, and our styles."""

from importlib.resources import files

import gradio as gr

_STYLES = files(__package__) / "styles"
_COLOURS = {
    "body_background_fill": "var(--page)",
    "body_text_color": "var(--ink)",
    "body_text_color_subdued": "var(--quiet)",
    "background_fill_primary": "var(--paper)",
    "background_fill_secondary": "var(--wash)",
    "block_background_fill": "transparent",
    "block_title_text_color": "var(--quiet)",
    "border_color_primary": "var(--line)",
    "input_background_fill": "var(--paper)",
    "input_background_fill_focus": "var(--paper)",
    "input_border_color": "var(--edge)",
    "input_border_color_focus": "var(--focus)",
    "input_placeholder_color": "var(--quiet)",
    "button_primary_background_fill": "var(--ink)",
    "button_primary_background_fill_hover": "var(--quiet)",
    "button_primary_border_color": "transparent",
    "button_primary_border_color_hover": "transparent",
    "button_primary_text_color": "var(--paper)",
    "button_primary_text_color_hover": "var(--paper)",
    "button_secondary_background_fill": "var(--paper)",
    "button_secondary_background_fill_hover": "var(--wash)",
    "button_secondary_border_color": "var(--edge)",
    "button_secondary_border_color_hover": "var(--quiet)",
    "button_secondary_text_color": "var(--ink)",
}

# Gradio serves these fonts itself. Its files for weights other than these lack most letters.
THEME = gr.themes.Base(
    primary_hue="indigo",
    neutral_hue="slate",
    font=[gr.themes.LocalFont("IBM Plex Sans", (400, 700)), "system-ui", "sans-serif"],
    font_mono=[gr.themes.LocalFont("IBM Plex Mono", (400,)), "monospace"],
).set(
    **_COLOURS,
    **{f"{name}_dark": colour for name, colour in _COLOURS.items()},
    block_border_width="0px",
    block_padding="0px",
    block_title_text_size="12px",
    input_border_width="1px",
    input_radius="8px",
    button_border_width="1px",
    button_large_radius="8px",
    button_large_padding="7px 16px",
    button_large_text_size="14px",
)


def style_element() -> str:
    """For the page's head, because Gradio rewrites what it is given as `css`, and drops some rules."""
    shared = ("parts", "layout", "transcript", "page")
    own = {path.name.removesuffix(".css") for path in _STYLES.iterdir()} - {"root", "plain", *shared}
    # The id matches nothing. It lends every rule enough specificity to outrank Gradio's.
    return f"<style>{_read('root')} body:not(#none) {{ {_read(*shared, *sorted(own))} }}</style>"


def plain_styles() -> str:
    """For a page without Gradio, where nothing sets the class `dark`."""
    dark = _read("root").replace(".dark", ":root")
    return f"{_read('root', 'plain', 'parts')} @media (prefers-color-scheme: dark) {{ {dark} }}"


def _read(*names: str) -> str:
    return "".join(_STYLES.joinpath(f"{name}.css").read_text("utf-8") for name in names)

"""The owner's pages, in the order of the navigation.

A page is the module `luster.ui.NAME_page`. It has `build(arena, blocks)`, and may have `routes(arena)`
for downloads and `start(arena)`. It authorises nothing: only the owner's requests reach it.
"""

from importlib.util import find_spec

_PAGES = {
    "/": "Arena",
    "/simulator": "Simulator",
    "/studies": "Studies",
    "/results": "Results",
    "/data": "Data",
    "/training": "Training",
    "/systems": "Systems",
}
PAGES = {path: title for path, title in _PAGES.items() if find_spec(f"luster.ui.{title.lower()}_page")}

"""The owner's pages, in the order of the navigation.

A page is the module `luster.ui.NAME_page`. It has `build(arena, blocks)`, and may have `routes(arena)`
for downloads and `start(arena)`. It authorises nothing: only the owner's requests reach it.
"""

PAGES = {
    "/": "Arena",
    "/simulator": "Simulator",
    "/studies": "Studies",
    "/results": "Results",
    "/data": "Data",
    "/training": "Training",
    "/systems": "Systems",
}

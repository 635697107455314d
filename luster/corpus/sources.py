"""Where each corpus is published, and getting it from there."""

import sys
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from luster.atomic import flush
from luster.home import home
from luster.types import LusterError


class Source(NamedTuple):
    about: str
    licence: str
    addresses: dict[str, str]  # by the name that the file is kept under


def _under(address: str, *names: str) -> dict[str, str]:
    return {name: f"{address}/{name}" for name in names}


_CONVLAB = "https://huggingface.co/datasets/ConvLab/{}/resolve/main"
_MULTIWOZ = _under("https://github.com/budzianowski/multiwoz/raw/master/data", "MultiWOZ_2.1.zip")
_ZENODO = _under(
    "https://zenodo.org/records/6506504/files",
    "data-split.json",
    "emowoz-multiwoz.json",
    "emowoz-dialmage.json",
)
_SGD = (
    "https://github.com/google-research-datasets/dstc8-schema-guided-dialogue/archive/refs/heads/master.zip"
)
_USS = "https://raw.githubusercontent.com/sunnweiwei/user-satisfaction-simulation/master/dataset"

RATINGS = "uss"  # the one source that holds ratings for a judge, and no splits of dialogues
SOURCES = {
    # Both come with MultiWOZ, because EmoWOZ was published without its states.
    "emowoz": Source(
        "MultiWOZ 2.1 with emotions and conduct, from ConvLab",
        "CC BY-NC 4.0",
        _under(_CONVLAB.format("emowoz"), "data.zip") | _MULTIWOZ,
    ),
    "emowoz-zenodo": Source(
        "MultiWOZ 2.1 with emotions, from the authors", "CC BY-NC 4.0", _ZENODO | _MULTIWOZ
    ),
    "multiwoz": Source("MultiWOZ 2.1, from the authors", "MIT", _MULTIWOZ),
    "multiwoz-convlab": Source(
        "MultiWOZ 2.1, from ConvLab", "MIT", _under(_CONVLAB.format("multiwoz21"), "data.zip")
    ),
    "sgd": Source("Schema-Guided Dialogue", "CC BY-SA 4.0", {"sgd.zip": _SGD}),
    RATINGS: Source(
        "User satisfaction ratings, for judges", "not stated", _under(_USS, "MWOZ.txt", "SGD.txt")
    ),
}


def folder_of(name: str) -> Path:
    return home() / "corpora" / name


def missing_files(name: str) -> list[str]:
    return [file for file in SOURCES[name].addresses if not (folder_of(name) / file).exists()]


def fetch(name: str) -> Path:
    """Download the files that a corpus's folder lacks. Each appears whole or not at all."""
    (folder := folder_of(name)).mkdir(parents=True, exist_ok=True)
    addresses = SOURCES[name].addresses
    with FileLock(folder.with_suffix(".lock")):
        for file in missing_files(name):
            try:
                _download(addresses[file], folder / file)
            except Exception as error:  # the hub's client and its transports share no base class
                cause = str(error).strip().partition("\n")[0]
                wanted = "".join(
                    f"\n  {addresses[each]}\n    as {folder / each}" for each in missing_files(name)
                )
                raise LusterError(
                    f"{file} could not be downloaded ({cause}).\nTry again, or download these by hand and "
                    f"then repeat the command, which checks them:{wanted}"
                ) from error
    return folder


def _download(address: str, path: Path) -> None:
    from huggingface_hub.file_download import http_get

    print(f"Downloading {address}", file=sys.stderr, flush=True)
    # Hidden, so that what a killed process leaves is never read as part of the corpus.
    draft = path.with_name(".partial")
    try:
        with draft.open("wb+") as file:
            http_get(address, file, displayed_filename=path.name)  # it resumes when a connection drops
            file.seek(0)
            if file.read(100).lstrip()[:1] in (b"<", b""):
                raise ValueError("a web page or nothing came in its place")
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

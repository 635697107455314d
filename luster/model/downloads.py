"""Backbones and adapters, from a folder or through Hugging Face's cache."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import huggingface_hub as hub  # it imports its client, which is slow, on first use

from luster.types import LusterError

_FILES = ["*.json", "*.safetensors", "*.jinja", "merges.txt", "tokenizer.model", "spiece.model"]


def local_folder(name: str, revision: str | None) -> Path | None:
    """Where a backbone is on this machine, if its download has finished. It asks no server."""
    if Path(name).is_dir():
        return Path(name)
    try:
        folder = Path(
            hub.snapshot_download(name, revision=revision, allow_patterns=_FILES, local_files_only=True)
        )
    except (OSError, ValueError):
        return None
    return folder if any(folder.glob("*.safetensors")) else None


def fetch_backbone(name: str, revision: str | None = None, tqdm_class: Any = None) -> Path:
    """A backbone's folder, after downloading whatever it lacks."""
    if folder := local_folder(name, revision):
        return folder
    print(f"Downloading {name} (once)...", file=sys.stderr, flush=True)
    # In this thread, the hub's client would finish each file that it has begun before it heeded Ctrl-C.
    download = ThreadPoolExecutor(1).submit(
        hub.snapshot_download, name, revision=revision, allow_patterns=_FILES, tqdm_class=tqdm_class
    )
    try:
        _discard_earlier_tries(Path(str(download.result())))
    except Exception as error:  # the hub's client and its transports share no base class
        cause = str(error).strip().partition("\n")[0]
        raise LusterError(
            f"The model {name} is not on this machine and could not be downloaded ({cause}). "
            "Check its name and the connection, then try again."
        ) from error
    if folder := local_folder(name, revision):
        return folder
    raise LusterError(f"{name} has no weights in the safetensors format, which is the only one that is read.")


def _discard_earlier_tries(snapshot: Path) -> None:
    """The client never resumes the part of a file that an ended process left, nor deletes it."""
    for part in (snapshot.parents[1] / "blobs").glob("*.incomplete"):
        if part.with_name(part.name.partition(".")[0]).exists():  # so nobody is still writing it
            part.unlink(missing_ok=True)


def revision_of(name: str, revision: str | None = None) -> str | None:
    """The commit of a downloaded backbone. One in a folder of the user's has none."""
    return None if Path(name).is_dir() else fetch_backbone(name, revision).name

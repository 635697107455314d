"""Backbones and adapters, from a folder or through Hugging Face's cache."""

from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from luster.types import LusterError

_FILES = ["*.json", "*.safetensors", "*.jinja", "merges.txt", "tokenizer.model", "spiece.model"]


def local_folder(name: str, revision: str | None) -> Path | None:
    """Where a backbone is on this machine, if its download has finished. It asks no server."""
    if Path(name).is_dir():
        return Path(name)
    try:
        folder = Path(
            snapshot_download(name, revision=revision, allow_patterns=_FILES, local_files_only=True)
        )
    except (OSError, ValueError):
        return None
    return folder if any(folder.glob("*.safetensors")) else None


def fetch_backbone(name: str, revision: str | None = None, tqdm_class: Any = None) -> Path:
    """A backbone's folder, after downloading whatever it lacks."""
    if folder := local_folder(name, revision):
        return folder
    try:
        snapshot_download(name, revision=revision, allow_patterns=_FILES, tqdm_class=tqdm_class)
    except Exception as error:  # the hub's client and its transports share no base class
        cause = str(error).strip().partition("\n")[0]
        raise LusterError(
            f"The model {name} is not on this machine and could not be downloaded ({cause}). "
            "Check its name and the connection, then try again."
        ) from error
    if folder := local_folder(name, revision):
        return folder
    raise LusterError(f"{name} has no weights in the safetensors format, which is the only one that is read.")


def revision_of(name: str, revision: str | None = None) -> str | None:
    """The commit of a downloaded backbone. One in a folder of the user's has none."""
    return None if Path(name).is_dir() else fetch_backbone(name, revision).name

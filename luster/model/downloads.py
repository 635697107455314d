"""Backbones, from a folder or through Hugging Face's cache."""

from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download, try_to_load_from_cache

from luster.types import LusterError

_FILES = ["*.json", "*.safetensors", "merges.txt", "tokenizer.model"]


def local_folder(name: str, revision: str | None) -> Path | None:
    """Where a backbone is on this machine, if its download has finished. It asks no server."""
    if Path(name).is_dir():
        return Path(name)
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:
        return None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    shards = [path.name for path in folder.glob("model*.safetensors")]
    # A shard is called model-00001-of-00002.safetensors.
    expected = int(shards[0].split("-of-")[1].split(".")[0]) if shards and "-of-" in shards[0] else 1
    whole = len(shards) >= expected and all(
        (folder / f"tokenizer{part}.json").exists() for part in ("", "_config")
    )
    return folder if whole else None


def fetch_backbone(name: str, revision: str | None = None, tqdm_class: Any = None) -> Path:
    """A backbone's folder, after downloading whatever it lacks."""
    if folder := local_folder(name, revision):
        return folder
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=_FILES, tqdm_class=tqdm_class))
    except Exception as error:  # the hub's client and its transports share no base class
        cause = str(error).strip().partition("\n")[0]
        raise LusterError(
            f"The model {name} is not on this machine and could not be downloaded ({cause}). "
            "Check its name and the connection, then try again."
        ) from error


def revision_of(name: str, revision: str | None = None) -> str | None:
    """The commit of a downloaded backbone. One in a folder of the user's has none."""
    return None if Path(name).is_dir() else fetch_backbone(name, revision).name

"""The `[systems.NAME]` entries of the settings file. Each is the recipe of its system."""

import hashlib
import json
import os
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from pydantic import Field, JsonValue, PrivateAttr, field_validator

from luster.endpoints import Endpoint, find_endpoint
from luster.model.checkpoints import checkpoint_names
from luster.model.downloads import fetch_backbone, local_folder
from luster.settings import Entry, place_of, read_section, require_name, save_entry, settings_file
from luster.systems import fnctod
from luster.systems.outside.isolated import Isolated
from luster.systems.outside.prompting import PROMPT
from luster.systems.outside.remote import Remote
from luster.systems.recipe import Recipe
from luster.systems.rules import RULES
from luster.types import LusterError, System

SECTION = "systems"
FNCTOD = "fnctod"
# These change how a system is reached, and not what it says.
_NOT_IN_IDENTITY = {"timeout", "start_timeout", "workers", "key_variable", "retries", "concurrency"}


class SystemEntry(Entry):
    kind: str
    version: str = ""  # for the user to change when something changes that cannot be seen from here
    _name: str = PrivateAttr("")

    def identity(self) -> str:
        settings = self.model_dump(exclude=_NOT_IN_IDENTITY)
        content = json.dumps([settings, self.contents()], sort_keys=True)
        return f"{self._name}@{hashlib.sha256(content.encode()).hexdigest()[:12]}"

    @abstractmethod
    def contents(self) -> Iterable[str]:
        """What decides its replies besides the settings."""

    @abstractmethod
    def ready(self) -> bool:
        """It raises, and says why, if a download would not be enough."""

    def fetch(self, tqdm_class: Any = None) -> None:
        self.ready()

    @abstractmethod
    def load(self) -> System: ...


class _InWorkers(SystemEntry):
    timeout: float = Field(60, gt=0, le=3600)  # seconds for a reply
    start_timeout: float = Field(300, gt=0, le=3600)
    workers: int = Field(1, ge=1, le=64)

    def _isolated(self, target: str, options: dict[str, Any]) -> System:
        limits = self.model_dump(include={"workers", "timeout", "start_timeout"})
        return Isolated(self.identity(), target, options, **limits)


class PythonEntry(_InWorkers):
    target: str = Field(alias="class")
    options: dict[str, JsonValue] = Field(default_factory=dict)

    @field_validator("target")
    @classmethod
    def _names_a_class(cls, target: str) -> str:
        source, _, name = target.rpartition(":")
        if not name.isidentifier() or not (
            source.endswith(".py") or all(map(str.isidentifier, source.split(".")))
        ):
            raise ValueError("it should be path/to/file.py:Class, or package.module:Class")
        return target

    def _sources(self) -> list[Path]:
        """The file, or every file of the package. None of it is imported in this process."""
        source = self.target.rpartition(":")[0]
        if source.endswith(".py"):
            if not (path := _path(source)).is_file():
                raise LusterError(f"{place_of(SECTION, self._name)}: there is no file {path}.")
            return [path]
        if not (spec := find_spec(package := source.partition(".")[0])):
            raise LusterError(f"{place_of(SECTION, self._name)}: {package} is not installed beside LUSTER.")
        paths = [
            path for folder in spec.submodule_search_locations or () for path in Path(folder).rglob("*.py")
        ]
        return sorted(paths) or ([Path(spec.origin)] if spec.origin and spec.has_location else [])

    def contents(self) -> list[str]:
        return _digests(self._sources())

    def ready(self) -> bool:
        self._sources()
        return True

    def load(self) -> System:
        source, _, name = self.target.rpartition(":")
        return self._isolated(f"{_path(source) if source.endswith('.py') else source}:{name}", self.options)


class HuggingFaceEntry(_InWorkers):
    model: str = Field(min_length=1)  # a model or an adapter: its name on the Hub, or a folder
    revision: str | None = None
    base: str | None = None  # an adapter's model, where the adapter names none or the wrong one
    prompt: str = PROMPT
    max_tokens: int = Field(150, ge=1, le=4096)

    def _located(self, name: str) -> str:
        if (path := _path(name)).is_dir():
            return str(path)
        if name.startswith((".", "~")) or Path(name).is_absolute():
            raise LusterError(f"{place_of(SECTION, self._name)}: there is no folder {path}.")
        return name

    def _base(self, folder: Path) -> tuple[str, str | None] | None:
        """The model and revision that the folder is an adapter for, if it is one."""
        if not (config := folder / "adapter_config.json").exists():
            return None
        if self.base:
            return self._located(self.base), None
        try:
            fields = json.loads(config.read_bytes())
            return self._located(fields["base_model_name_or_path"]), fields.get("revision")
        except (ValueError, KeyError, TypeError):
            raise LusterError(
                f"{config} names no model. Set base in {place_of(SECTION, self._name)}."
            ) from None

    def _folders(self, tqdm_class: Any = None) -> list[Path]:
        """The model's, and then the adapter's."""
        folder = fetch_backbone(self._located(self.model), self.revision, tqdm_class)
        base = self._base(folder)
        return [fetch_backbone(*base, tqdm_class), folder] if base else [folder]

    def contents(self) -> list[str]:
        # In the Hub's cache a file is a link to a blob, whose name is already a hash of its content.
        suffixes = (".json", ".safetensors", ".jinja")
        files = [
            path for folder in self._folders() for path in sorted(folder.iterdir()) if path.suffix in suffixes
        ]
        return [p.resolve().name if p.resolve().parent.name == "blobs" else _digests([p])[0] for p in files]

    def ready(self) -> bool:
        folder = local_folder(self._located(self.model), self.revision)
        return folder is not None and (not (base := self._base(folder)) or local_folder(*base) is not None)

    def fetch(self, tqdm_class: Any = None) -> None:
        self._folders(tqdm_class)

    def load(self) -> System:
        folder, adapter, *_ = *map(str, self._folders()), None
        options = {"folder": folder, "adapter": adapter, "prompt": self.prompt, "max_tokens": self.max_tokens}
        return self._isolated("luster.systems.outside.huggingface:Model", options)


class EndpointEntry(SystemEntry, Endpoint):
    prompt: str = PROMPT
    options: dict[str, JsonValue] = Field(default_factory=dict)
    _system: ClassVar[type[Remote]] = Remote

    def contents(self) -> Iterable[str]:
        return ()

    def ready(self) -> bool:
        self.key()
        return True

    def load(self) -> System:
        self.key()
        endpoint = Endpoint(**self.model_dump(include=set(Endpoint.model_fields)))
        return self._system(self.identity(), endpoint, self.prompt, self.options)


class FnCTODEntry(EndpointEntry):
    _system = fnctod.FnCTOD

    def contents(self) -> Iterable[str]:
        return fnctod.PROMPTS


KINDS: dict[str, type[SystemEntry]] = {
    "huggingface": HuggingFaceEntry,
    "endpoint": EndpointEntry,
    FNCTOD: FnCTODEntry,
    "python": PythonEntry,
}


def checked_entry(name: str, fields: Any, place: str = "") -> SystemEntry:
    """`place` starts the message when the fields are wrong."""
    require_name(name)
    if name.lower() in (RULES, *map(str.lower, checkpoint_names())):
        raise LusterError(f"{place}{place and ': '}{name} is the name of another system. Choose a new one.")
    kind = KINDS.get(str(fields.get("kind"))) if isinstance(fields, dict) else None
    if not kind:
        nested = isinstance(fields, dict) and any(
            isinstance(v, dict) and "kind" in v for v in fields.values()
        )
        cause = (
            'a name with a dot needs quotes, as in [systems."a-1.5"]'
            if nested
            else f"kind should be one of {', '.join(KINDS)}"
        )
        raise LusterError(f"{place}{place and ': '}{cause}.")
    if issubclass(kind, Endpoint) and "endpoint" in fields:
        own = {key: value for key, value in fields.items() if key != "endpoint"}
        fields = find_endpoint(str(fields["endpoint"])).model_dump() | own
    entry = kind.checked(fields, place)
    entry._name = name
    return entry


def save_system(name: str, fields: dict[str, Any], replacing: bool = False) -> None:
    checked_entry(name, fields)
    if not replacing and name in read_section(SECTION):
        raise LusterError(f"There is a system called {name}. Edit that one, or choose another name.")
    save_entry(SECTION, name, fields)


class _FnCTODWithNoModel:
    kind = FNCTOD

    def _refuse(self, tqdm_class: Any = None) -> NoReturn:
        raise LusterError(
            f"{FNCTOD} needs an OpenAI-compatible model. Give it one on the app's Systems page, or as "
            f"[{SECTION}.{FNCTOD}] in {settings_file()}."
        )

    identity = ready = fetch = load = _refuse


class Entries:
    def names(self) -> list[str]:
        with suppress(LusterError):  # a slip in the file must not take the other systems away
            return list(dict.fromkeys([FNCTOD, *read_section(SECTION)]))
        return [FNCTOD]

    def recipe(self, name: str) -> Recipe:
        entries = read_section(SECTION)
        if name not in entries:
            return _FnCTODWithNoModel()
        return checked_entry(name, entries[name], place_of(SECTION, name))


def _path(given: str) -> Path:
    """A relative path starts at the settings file's folder, so it means the same to every command."""
    return (settings_file().parent / os.path.expanduser(given)).absolute()  # noqa: PTH111 (Path's raises on ~typo)


def _digests(paths: Iterable[Path]) -> list[str]:
    return [_digest(path, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]


@lru_cache(maxsize=50_000)
def _digest(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

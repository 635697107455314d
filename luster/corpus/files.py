"""A corpus's files, found by name in a folder or a zip file, however deep they were saved."""

import gc
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from luster.types import LusterError
from luster.world.tables import DAMAGE

MAX_FILE_MEGABYTES = 600  # the largest official file, MultiWOZ's data.json, has 374
SGD_FOLDERS = {"train": "train", "validation": "dev", "test": "test"}
_DEEPEST = 4  # folders, so that a home folder given by mistake is not searched to its end
# Any other file is refused, or someone's own dialogues would be passed over for the corpus beside them.
_OF_A_RELEASE = (
    *("dialogues.json", "system_conduct.json", "ontology.json", "*_db.json", "readme*"),
    *("data.json", "*listfile.*", "system_acts.json", "emowoz-*.json", "data?split.json"),
    *("dialogues_*.json", "schema.json"),
)
_HINT = "A download may have been cut short, or have saved a web page or a Git LFS pointer in its place."


class File(NamedTuple):
    path: Path  # through a zip file, as if that were a folder
    size: int
    archive: Path | None = None
    member: str = ""

    def is_named(self, *patterns: str) -> bool:
        return any(fnmatchcase(self.path.name.lower(), pattern.lower()) for pattern in patterns)

    def read(self) -> bytes:
        if self.size > MAX_FILE_MEGABYTES * 10**6:
            raise LusterError(f"{self.path} is over the limit of {MAX_FILE_MEGABYTES} MB.")
        try:
            if not self.archive:
                return self.path.read_bytes()
            with zipfile.ZipFile(self.archive) as archive:
                return archive.read(self.member)
        except (*DAMAGE, RuntimeError) as error:  # the last is for a password, or an unknown compression
            raise LusterError(f"{self.path} cannot be read: {error}") from error

    def json(self, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
        try:
            return json.loads(self.read(), object_hook=hook)
        except UnicodeDecodeError as error:
            raise LusterError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from error
        except (json.JSONDecodeError, RecursionError) as error:
            raise LusterError(f"{self.path} is not JSON: {error}. {_HINT}") from error

    @contextmanager
    def expecting(self, form: str) -> Iterator[None]:
        """Around code that takes the file's shape for granted."""
        try:
            yield
        except KeyError as error:
            raise LusterError(f"{self.path} is not in {form}: {error} is missing.") from error
        except (TypeError, IndexError, AttributeError, ValueError) as error:
            raise LusterError(f"{self.path} is not in {form}: {error}.") from error


class Files:
    """What a zip file or a folder holds, the folder's zip files included. Another file means its folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._all: list[File] = []
        self.broken: list[Path] = []  # named as zip files, and none
        if not path.exists():
            raise LusterError(f"There is no file or folder {path}.")
        if path.is_dir():
            self._add_folder(path)
        elif path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
            self._add_archive(path)
        elif File(path, 0).is_named(*_OF_A_RELEASE):
            self._add_folder(path.parent)

    def _add_folder(self, folder: Path) -> None:
        # One file of Schema-Guided Dialogue, or one of its folders, stands for all three splits.
        if folder.absolute().name.lower() in SGD_FOLDERS.values() and any(folder.glob("dialogues_*.json")):
            folder = folder.absolute().parent
        for depth in range(_DEEPEST + 1):
            for path in sorted(folder.glob("[!.]*/" * depth + "[!.]*")):
                if path.suffix.lower() == ".zip" and path.is_file():
                    self._add_archive(path)
                elif path.suffix.lower() in (".json", ".txt") and path.is_file():
                    self._all.append(File(path, path.stat().st_size))

    def _add_archive(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    parts = PureWindowsPath(member.filename).parts  # either kind of slash
                    self._all.append(File(path.joinpath(*parts), member.file_size, path, member.filename))
        except DAMAGE:
            self.broken.append(path)

    def named(self, pattern: str) -> list[File]:
        return [file for file in self._all if file.is_named(pattern)]

    def one(self, found: list[File]) -> File | None:
        """Copies of one size are the same file, as when a zip file lies beside what it unpacked to."""
        found = [file for file in found if file.path == self.path] or found
        if other := next((file for file in found if file.size != found[0].size), None):
            raise self.ambiguous(found[0], other)
        return min(found, key=lambda file: bool(file.archive), default=None)

    def beside(self, file: File, pattern: str) -> File | None:
        return next((each for each in self.named(pattern) if each.path.parent == file.path.parent), None)

    def ambiguous(self, *files: File) -> LusterError:
        places = " and ".join(str(file.archive or file.path) for file in files)
        return LusterError(f"{self.path} holds more than one corpus, in {places}. Give the path of one.")

    def unknown(self) -> LusterError:
        if self.broken:
            return LusterError(f"{self.broken[0]} is not a whole zip file. {_HINT}")
        if inner := self.named("*.zip"):
            return LusterError(f"{inner[0].path} is a zip file inside another. Unpack the outer one.")
        return LusterError(
            f"{self.path} is not a corpus. One has dialogues.json, data.json, emowoz-multiwoz.json or "
            "train/dialogues_001.json, under that name. `luster corpus list` shows what can be fetched."
        )


@contextmanager
def no_collection() -> Iterator[None]:
    """Searching millions of new objects for cycles would take longer than reading them."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()

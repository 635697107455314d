"""`luster corpus`: fetch a corpus, and see what one holds."""

from pathlib import Path
from typing import Any

import click

from luster.cli import json_option, print_json, print_table
from luster.corpus.sources import RATINGS, SOURCES, fetch, folder_of, missing_files
from luster.types import LusterError


class _Corpus(click.Path):
    """A path, or else the name of a corpus that was fetched."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in SOURCES and not Path(value).exists():
            if not any(folder_of(value).glob("[!.]*")):
                self.fail(
                    f"{value} is not on this machine. Get it with: luster corpus fetch {value}", param, ctx
                )
            value = folder_of(value)
        return super().convert(value, param, ctx)


CORPUS = _Corpus(exists=True, path_type=Path)
data_option = click.option(
    "--data", required=True, type=CORPUS, help="A corpus: a path, or a name from `luster corpus list`."
)


@click.group("corpus")
def command() -> None:
    """Fetch a corpus from its official source, and see what one holds."""


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the corpora that can be fetched."""
    if as_json:
        rows = [
            {
                "name": name,
                **source._asdict(),
                "folder": str(folder_of(name)),
                "fetched": not missing_files(name),
            }
            for name, source in SOURCES.items()
        ]
        return print_json(rows)
    print_table(
        ["name", "holds", "licence", "fetched"],
        [(name, s.about, s.licence, "no" if missing_files(name) else "yes") for name, s in SOURCES.items()],
    )


@command.command("fetch")
@click.argument("name", metavar="NAME", type=click.Choice(list(SOURCES), case_sensitive=False))
@json_option
def fetch_(name: str, as_json: bool) -> None:
    """Download a corpus and check it, or say what to download by hand. Files that are there are kept."""
    folder = fetch(name)
    if name == RATINGS:
        files = [str(folder / file) for file in SOURCES[name].addresses]
        return print_json({"files": files}) if as_json else click.echo("\n".join(files))
    try:
        _describe(folder, as_json)
    except LusterError as error:
        raise LusterError(f"{error} Delete the file, and repeat the command.") from error
    click.echo(f"\nUse it with --data {name}. Its licence is {SOURCES[name].licence}.", err=as_json)


@command.command("show")
@click.argument("corpus", type=CORPUS)
@json_option
def show(corpus: Path, as_json: bool) -> None:
    """Count the dialogues and labels of a CORPUS, which is a path or a fetched corpus's name."""
    _describe(corpus, as_json)


def _describe(path: Path, as_json: bool) -> None:
    from luster.corpus.labels import LABELS, labels_of, lacking
    from luster.corpus.reading import is_of_this_world, open_corpus

    files, splits = open_corpus(path)
    if not any(splits.values()):
        raise LusterError(f"{files[0]} has no dialogues.")
    counts = {}
    for split, dialogues in splits.items():
        turns = [exchange.turn for dialogue in dialogues for exchange in dialogue.exchanges]
        labelled = {label: sum(getattr(t, part) is not None for t in turns) for label, part in LABELS.items()}
        counts[split] = {"dialogues": len(dialogues), "turns": len(turns), **labelled}
    if as_json:
        return print_json({"files": list(map(str, files)), "splits": counts})
    click.echo("".join(f"Read {file}\n" for file in files))
    print_table(["split", *counts["train"]], [(split, *row.values()) for split, row in counts.items()])
    if not any(map(is_of_this_world, splits.values())):
        return click.echo("\nIt has none of MultiWOZ's domains, so only a seq2seq system can learn from it.")
    known = labels_of(dialogue for dialogues in splits.values() for dialogue in dialogues)
    for label in LABELS:
        if label not in known:
            click.echo(f"\n{lacking(path, label)}")

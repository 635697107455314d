"""`luster recorded`: other systems' published replies. And `luster eval replies`, which scores them."""

from pathlib import Path

import click

from luster.cli import json_option, print_json, print_table, print_tables
from luster.cli.corpus import CORPUS, data_option
from luster.cli.output import force_option, whole_file
from luster.progress import progress
from luster.types import LusterError

_systems = click.argument("systems", metavar="SYSTEM...", nargs=-1, required=True)


@click.group("recorded")
def command() -> None:
    """Import published replies in the MultiWOZ evaluation format, and have them rated."""


@command.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", help="Of the recording.  [default: the file's, in lower case]")
@force_option
def import_(file: Path, name: str | None, force: bool) -> None:
    """Keep a file's replies under a name."""
    from luster.recorded.files import read_recording, recording_path
    from luster.systems.registry import require_new_name

    name = file.stem.lower() if name is None else name
    require_new_name(name)
    recording, path = read_recording(file, name), recording_path(name)
    if force or not path.exists() or read_recording(path, name) != recording:
        with whole_file(path, force) as draft:
            recording.save(draft)
    replies = sum(map(len, recording.dialogues.values()))
    click.echo(f"{recording.id} is imported. Dialogues: {len(recording.dialogues):,}. Replies: {replies:,}.")


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the recordings."""
    from luster.recorded.files import find_recording, recording_names

    rows = [
        {
            "name": each.name,
            "dialogues": len(each.dialogues),
            "replies": sum(map(len, each.dialogues.values())),
        }
        for each in filter(None, map(find_recording, recording_names()))
    ]
    if as_json:
        return print_json(rows)
    print_table(["name", "dialogues", "replies"], [list(row.values()) for row in rows])


@command.command()
@_systems
@data_option
@click.option("--name", default="recorded", show_default=True, help="Of the new study.")
@click.option("--turns", type=click.IntRange(1, 100), default=50, show_default=True, help="For each pair.")
@click.option("--raters-per-item", type=click.IntRange(1, 100), default=5, show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True, help="Fixes the turns.")
def study(
    systems: tuple[str, ...], data: Path, name: str, turns: int, raters_per_item: int, seed: int
) -> None:
    """Draft a blind study of recordings and systems, side by side and delexicalised."""
    from luster.feedback import open_store
    from luster.recorded.rating import create_study

    raters = create_study(open_store(), name, systems, data, turns, raters_per_item, seed).settings.raters
    click.echo(f"{name} is a draft. Raters: {raters:,}. Comparisons for each: {turns}.")
    click.echo(f"Open it on the app's Studies page, or with: luster study open {name}")


@click.command()
@_systems
@click.option(
    "--data",
    "corpora",
    required=True,
    multiple=True,
    type=CORPUS,
    help="A corpus: a path, or a name from `luster corpus list`. Repeatable.",
)
@click.option("--split", type=click.Choice(["validation", "test"]), default="test", show_default=True)
@click.option("--limit", type=click.IntRange(1), help="Use only the first N dialogues of each corpus.")
@json_option
def replies(
    systems: tuple[str, ...], corpora: tuple[Path, ...], split: str, limit: int | None, as_json: bool
) -> None:
    """BLEU and ROUGE of systems and recordings: Table 2 of the UGRO paper."""
    from luster.corpus.reading import is_of_this_world, read_corpus
    from luster.recorded.answers import find_contenders, shared_dialogues
    from luster.recorded.files import Recording

    with progress("Starting"):
        from luster.evaluation.overlap import measure, tables

    contenders, work = find_contenders(systems), {}
    live = {name: each for name, each in contenders.items() if not isinstance(each, Recording)}
    for path in corpora:
        [dialogues] = read_corpus(path, split)
        # Recordings are of MultiWOZ, so systems alone meet on another corpus.
        able = contenders if is_of_this_world(dialogues) else live
        if not able:
            raise LusterError(f"{path} is not MultiWOZ, the only corpus on which a recording can be scored.")
        work[str(path)] = able, shared_dialogues(able, dialogues)[:limit]
    results = {
        corpus: {name: measure(each, dialogues) for name, each in able.items()}
        for corpus, (able, dialogues) in work.items()
    }
    if as_json:
        return print_json(results)
    print_tables(table for corpus, measured in results.items() for table in tables(corpus, measured))

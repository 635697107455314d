"""`luster venues`: get the venue database."""

from pathlib import Path

import click

from luster.world.ontology import DOMAINS
from luster.world.tables import install_tables, tables_path
from luster.world.venues import load_venues


@click.command("venues")
@click.argument("archive", required=False, type=click.Path(exists=True, path_type=Path))
def command(archive: Path | None) -> None:
    """Download the venue database, or take it from a corpus ARCHIVE."""
    if archive:
        install_tables(archive)
    venues = load_venues()
    sizes = ", ".join(f"{len(rows):,} {domain}" for domain in DOMAINS if (rows := venues.rows(domain)))
    click.echo(f"{tables_path()} has {sizes} rows.")

"""`luster systems`."""

import click

from luster.cli import json_option, print_json, print_table


@click.command("systems")
@json_option
def command(as_json: bool) -> None:
    """List the systems. One that is not ready needs a download, or settings."""
    from luster.systems.registry import list_systems, problem_of, settings_problems

    systems = list_systems()
    if as_json:
        print_json([system._asdict() for system in systems])
    else:
        rows = [(system.name, system.kind, "yes" if system.ready else "no") for system in systems]
        print_table(("name", "kind", "ready"), rows)
    problems = settings_problems() + [problem_of(system.name) for system in systems if not system.ready]
    for problem in filter(None, dict.fromkeys(problems)):
        click.echo(problem, err=True)

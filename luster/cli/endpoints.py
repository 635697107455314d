"""`luster endpoints`: the OpenAI-compatible models that judges and systems may call."""

from typing import Any

import click

from luster.cli import json_option, print_json, print_table


@click.group("endpoints")
def command() -> None:
    """Name OpenAI-compatible models, to use as judges or systems."""


@command.command("add")
@click.argument("name")
@click.option("--url", required=True, help="The API's base address, such as http://127.0.0.1:8080/v1.")
@click.option("--model", required=True, help="As the server names it.")
@click.option("--key-variable", help="The environment variable that holds the key.")
@click.option("--timeout", type=float, help="Seconds to wait in each attempt.  [default: 60]")
@click.option("--retries", type=int, help="After a 429, a 5xx or a time-out.  [default: 2]")
@click.option("--concurrency", type=int, help="Calls at a time.  [default: 8]")
@click.option("--plain", is_flag=True, help="Send no temperature, length limit or response schema.")
def add(name: str, **given: Any) -> None:
    """Add an endpoint, or replace the one called NAME. Nothing is sent to it until it is used."""
    from luster.endpoints import Endpoint
    from luster.settings import save_entry, settings_file

    fields = {key: value for key, value in given.items() if value is not None}
    endpoint = Endpoint.checked(fields, "The endpoint was not saved")
    save_entry("endpoints", name, endpoint.model_dump(exclude_defaults=True))
    click.echo(f"Saved {name} in {settings_file()}.")


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show the endpoints."""
    from luster.endpoints import Endpoint, list_endpoints

    rows = [{"name": name, **endpoint.model_dump()} for name, endpoint in list_endpoints().items()]
    if as_json:
        print_json(rows)
    else:
        print_table(["name", *Endpoint.model_fields], [list(row.values()) for row in rows])


@command.command("remove")
@click.argument("name")
def remove(name: str) -> None:
    """Forget an endpoint."""
    from luster.settings import remove_entry

    remove_entry("endpoints", name)
    click.echo(f"Removed {name}.")

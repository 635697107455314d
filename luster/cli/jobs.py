"""`luster jobs`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from feedback_db.jobs import Jobs
from luster.cli import json_option, print_json, print_table
from luster.feedback import open_store

if TYPE_CHECKING:
    from luster.jobs.status import Status


@click.group("jobs")
def command() -> None:
    """Train in the background, and follow the runs."""


def _jobs() -> Jobs:
    """Without the app, this is what resumes the queue after a restart."""
    from luster.jobs import queue

    queue.wake(jobs := Jobs(open_store()))
    return jobs


def _json(status: "Status") -> dict[str, Any]:
    return asdict(status.job) | {"status": status.words, "fell": status.fallen}


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("trainer", type=click.Choice(["rl", "sl"]))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
@click.option("--name", help="Of the new checkpoint.  [default: luster-TRAINER-N]")
def add(trainer: str, options: tuple[str, ...], name: str | None) -> None:
    """Queue `python -m trainers.TRAINER OPTIONS`."""
    from luster.jobs import queue

    jobs = Jobs(open_store())
    name = name or queue.unused_name(f"luster-{trainer}", jobs.all())
    queue.submit(jobs, name, [f"trainers.{trainer}", *options])
    click.echo(f"{name} is queued. Follow it with: luster jobs show {name}")


@command.command("list")
@json_option
def list_jobs(as_json: bool) -> None:
    """List the running jobs, the queue and the ended jobs."""
    from luster.jobs.status import statuses

    found = statuses(_jobs())
    if as_json:
        print_json([_json(status) for status in found])
    elif found:
        rows = [(s.job.name, s.words, f"{s.job.progress:.0%}", ", ".join(s.fallen)) for s in found]
        print_table(("name", "status", "progress", "fell"), rows)
    else:
        click.echo("There are no jobs. Queue one with: luster jobs add rl")


@command.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a job's figures, its sample replies, and how it compares with its parent."""
    from luster.jobs import queue
    from luster.jobs.status import measure_cells, statuses

    jobs = _jobs()
    wanted = queue.find_job(jobs, name)
    status = next(status for status in statuses(jobs) if status.job.id == wanted.id)
    job, curves = status.job, jobs.curves(status.job)
    if as_json:
        return print_json(_json(status) | {"curves": curves})
    heading = f"{job.name}: {status.words} ({job.progress:.0%})"
    click.echo("\n".join(filter(None, [heading, status.command_line, job.problem])))
    if curves:
        click.echo()
        print_table(("figure", "first", "latest"), [(n, c[0][1], c[-1][1]) for n, c in curves.items()])
    for message, reply in job.samples.get("after", {}).items():
        before = f"\n  before: {job.samples['before'].get(message)}" if "before" in job.samples else ""
        click.echo(f"\n{message}{before}\n  after:  {reply}")
    if job.comparison:
        click.echo(f"\nOn {job.comparison['goals']} development goals:")
        rows = [(each, *measure_cells(each, row)) for each, row in job.comparison["measures"].items()]
        print_table(("", status.parent, job.name, "change", "95% interval", ""), rows)
    elif status.log:
        click.echo(f"\n{status.log}")


@command.command()
@click.argument("name")
def stop(name: str) -> None:
    """Stop a job, or take it out of the queue. It keeps its last save."""
    from luster.jobs import queue

    queue.stop(Jobs(open_store()), name)
    click.echo(f"{name} is stopping. Resume it with: luster jobs resume {name}")


@command.command()
@click.argument("name")
def resume(name: str) -> None:
    """Queue a stopped or failed job again."""
    from luster.jobs import queue

    queue.resume(Jobs(open_store()), name)
    click.echo(f"{name} is queued.")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete an ended job's record, log and unfinished work. Its checkpoint stays."""
    from luster.jobs import queue

    queue.remove(Jobs(open_store()), name)
    click.echo(f"{name} is removed.")

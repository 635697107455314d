"""`python -m luster.jobs.comparing`: a job's last stage, which plays its checkpoint and the parent."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import click

from luster.cli import Command
from luster.evaluation.simulation import Outcome, Settings, load_player, simulate
from luster.jobs.reporting import Reporter
from luster.jobs.samples import sample_replies
from luster.jobs.verdict import compare
from luster.model.checkpoints import find_checkpoint
from luster.simulator.episodes import Episode
from luster.systems.registry import load_system
from luster.types import Turn, finished_turns


@click.command(cls=Command)
@click.argument("name")
@click.option(
    "--goals",
    type=click.IntRange(2),
    default=100,
    envvar="LUSTER_COMPARISON_GOALS",
    show_envvar=True,
    show_default=True,
    help="How many development goals each plays.",
)
def main(name: str, goals: int) -> None:
    """Compare a job's checkpoint with its parent. The runner starts this."""
    job, finished = Reporter(name), False
    with ExitStack() as cleanup:
        cleanup.callback(lambda: job.close(finished))
        job.begin("Loading", "comparing")
        parent = find_checkpoint(name).parent
        players = {"before": parent, "after": name} if parent else {"after": name}
        answers = {when: partial(finished_turns, load_system(each)) for when, each in players.items()}
        job.note(samples={when: sample_replies(answer) for when, answer in answers.items()})
        settings = Settings(goals, goals="development")
        outcomes = {
            when: _play(job, each, settings, at / len(players), 1 / len(players))
            for at, (when, each) in enumerate(players.items())
        }
        measures = compare(outcomes.get("before", ()), outcomes["after"])
        job.note(comparison={"parent": parent, "goals": goals, "measures": measures})
        finished = True


def _play(job: Reporter, system: str, settings: Settings, start: float, share: float) -> Sequence[Outcome]:
    """Finished dialogues are kept, so a parent is played only once and a killed comparison resumes."""
    player, begun = load_player(system), set[str]()

    def answer(episodes: Sequence[Episode]) -> Sequence[Turn]:
        begun.update(episode.goal.id for episode in episodes)
        # The dialogues go on side by side and most end together, so unfinished ones count in part.
        left = sum(0.8 ** len(episode.turns) for episode in episodes)
        progress = start + share * (len(begun) - left) / settings.dialogues
        job.note(activity=f"Playing {player.name}", progress=progress)
        return player.answer(episodes)

    return simulate(player._replace(answer=answer), settings).outcomes


if __name__ == "__main__":
    main()

"""`python -m benchmarks.learning`: does `trainers.rl` learn a taste, and what does it cost in state accuracy?

The preferences are model-labelled: a rule picks between replies that the system sampled.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, redirect_stdout
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import click
from tqdm import tqdm

from benchmarks.turns import conversations
from luster.atomic import replacing
from luster.cli import Command, json_option, print_json, print_table
from luster.cli import main as luster
from luster.cli.corpus import data_option
from luster.corpus.reading import read_corpus
from luster.evaluation.corpus import measure, predict, prediction_json
from luster.model.checkpoints import SHIPPED, Checkpoint, find_checkpoint
from luster.model.hardware import best_device
from luster.systems.policy_causal import CausalPolicy
from luster.systems.registry import DEFAULT_SYSTEM, load_system
from luster.types import EXPLORING, Dialogue, LusterError
from luster.world.tables import tables_path
from luster.world.venues import load_venues
from trainers.rl_settings import Settings

TASTES: dict[str, Callable[[str], bool]] = {
    "short": lambda reply: len(reply.split()) <= 12,
    "question": lambda reply: reply.endswith("?"),
}
MEASURES = ("active_state_accuracy", "joint_goal_accuracy", "emotion_macro_f1", "repaired", "bleu")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(cls=Command, context_settings={"ignore_unknown_options": True})
@data_option
@click.option(
    "--folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Stands in for LUSTER_HOME, and keeps the labels, the checkpoints and every reply.",
)
@click.option("--system", default=DEFAULT_SYSTEM, show_default=True, help="The parent.")
@click.option("--taste", type=click.Choice(list(TASTES)), default="short", show_default=True)
@click.option("--labels", type=_FILE, help="Train on this file of labels, such as USS's, and not on a taste.")
@click.option("--preferences", default=300, show_default=True, help="How many follow the taste.")
@click.option("--dialogues", default=100, show_default=True, help="Of the validation split, to measure on.")
@click.argument("trainer_options", nargs=-1, type=click.UNPROCESSED)
@json_option
def main(
    data: Path,
    folder: Path,
    system: str,
    taste: str,
    labels: Path | None,
    preferences: int,
    dialogues: int,
    trainer_options: tuple[str, ...],
    as_json: bool,
) -> None:
    """Import labels, run trainers.rl on them, and compare its greedy replies with its parent's."""
    parent = _move_home(folder, find_checkpoint(system))
    train, validation = read_corpus(data, "train", "validation", needs=("states", "acts"))
    exclusion = ["--exclude-held-out", str(data)] if labels else []
    labels = labels or folder / f"{taste}-{preferences}-{parent.hash}.jsonl"
    if not labels.exists():
        pairs = tqdm(islice(_preferences(parent, train, TASTES[taste]), preferences), "Sampling", preferences)
        with replacing(labels) as draft:
            draft.write_text("".join(json.dumps(pair) + "\n" for pair in pairs), "utf-8")
    with redirect_stdout(sys.stderr):
        luster(["feedback", "import", str(labels), "--name", labels.stem, *exclusion], standalone_mode=False)
    training = _train("--from", system, "--source", f"import:{labels.stem}", *trainer_options)
    unseen = random.Random(0).sample(validation, min(dialogues, len(validation)))
    before, after = (_figures(name, unseen, folder) for name in (system, training["name"]))
    if as_json:
        print_json({"before": before, "after": after, "training": training})
    else:
        print_table(["", system, training["name"]], [(key, before[key], after[key]) for key in before])
        click.echo(f"Training took {training['cpu_minutes']} minutes of CPU time.")


def _move_home(folder: Path, parent: Checkpoint) -> Checkpoint:
    """Keep made-up labels out of the user's own feedback."""
    load_venues()
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(tables_path(), folder)
    for layer in parent.stack():
        if layer.folder.parent != SHIPPED:
            shutil.copytree(layer.folder, folder / "checkpoints" / layer.name, dirs_exist_ok=True)
    os.environ["LUSTER_HOME"] = str(folder)
    return find_checkpoint(parent.name)


def _preferences(
    parent: Checkpoint, dialogues: Sequence[Dialogue], liked: Callable[[str], bool]
) -> Iterator[dict[str, Any]]:
    """Pairs in trl's format, from one context of each dialogue. No reply is in two pairs."""
    settings, generator = Settings(), random.Random(0)
    order = generator.sample(dialogues, len(dialogues))
    sizes = settings.rank, settings.layer_share, settings.context_tokens
    with closing(CausalPolicy(parent, best_device(), *sizes)) as policy:
        for start in range(0, len(order), 16):
            contexts = [generator.choice(list(conversations(d.exchanges))) for d in order[start : start + 16]]
            for group in policy.sample(contexts, settings.samples, EXPLORING, start):
                replies = list(dict.fromkeys(turn.response for turn in group.turns))
                others = [reply for reply in replies if not liked(reply)]
                for chosen, rejected in zip(filter(liked, replies), others, strict=False):
                    yield {
                        "prompt": [message._asdict() for message in group.conversation.messages],
                        "chosen": [{"role": "assistant", "content": chosen}],
                        "rejected": [{"role": "assistant", "content": rejected}],
                    }
    raise LusterError("The corpus is too small to give that many preferences.")


def _train(*options: str) -> dict[str, Any]:
    before = os.times()
    run = subprocess.run([sys.executable, "-m", "trainers.rl", "--json", *options], stdout=subprocess.PIPE)
    if run.returncode:
        sys.exit(run.returncode)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return json.loads(run.stdout) | {"cpu_minutes": round(seconds / 60, 1)}


def _figures(name: str, dialogues: Sequence[Dialogue], folder: Path) -> dict[str, float]:
    saved = folder / f"{name}-{find_checkpoint(name).hash}-{len(dialogues)}.json"
    if not saved.exists():
        venues, predictions = load_venues(), predict(load_system(name), dialogues)
        turns = [prediction_json(venues, prediction) for prediction in predictions]
        with replacing(saved) as draft:
            draft.write_text(json.dumps({"measures": measure(venues, predictions), "turns": turns}), "utf-8")
    result = json.loads(saved.read_bytes())
    replies = [each["turn"]["response"] for each in result["turns"]]
    return {
        "turns": len(replies),
        **{f"{taste} replies": fmean(map(liked, replies)) for taste, liked in TASTES.items()},
        "words a reply": fmean(len(reply.split()) for reply in replies),
        "distinct replies": len(set(replies)) / len(replies),
        **{key.replace("_", " "): result["measures"][key] for key in MEASURES},
    }


if __name__ == "__main__":
    main()

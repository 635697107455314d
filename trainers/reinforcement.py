"""A resumable PPO run, from a reward to a registered checkpoint."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pkgutil import resolve_name
from statistics import fmean
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object

from luster.model.checkpoints import Checkpoint
from luster.systems.policy import ALL_BUT_GREEDY, Policy
from luster.types import Conversation, LusterError, Turn
from trainers.policies import open_policy
from trainers.ppo import PPO
from trainers.practice import Contexts, Figures, Practice
from trainers.rewards import Request
from trainers.rl_settings import SIMULATED
from trainers.runs import Run, start_accelerator
from trainers.simulated import Simulated

Json = dict[str, Any]

SOURCES = {"human": "trainers.rewards.human:HumanReward", "judge": "trainers.rewards.judge:JudgeReward"}
# These may change on resuming, so that a run can be cut short or extended.
_LIMITS = ("minutes", "passes", "dialogues", "budget")
_OF_DIALOGUES = ("success", "sentiment", "misread", "misstated", "distinct_acts", "lessons", "critic_loss")
_COLUMNS = (
    *("step", "minutes", "reward", "kl", "clip_fraction", "entropy", "explained_variance", "previous_kl"),
    *("tracking_kl", "repaired", "distinct", "words"),
)


def train(request: Request) -> Checkpoint | None:
    """Train, or resume, the checkpoint. Only the main process returns it."""
    accelerator, settings, name = start_accelerator(), request.settings, request.name
    say = request.say if accelerator.is_main_process else lambda line: None
    identity = {key: value for key, value in asdict(settings).items() if key not in _LIMITS}
    identity |= {key: str(value) for key, value in request.options.items() if key not in _LIMITS}
    with Run(name, identity | {"parent": request.parent.id, "reward": request.reward}, accelerator) as run:
        # Every process follows the main one, which alone saves.
        progress: Json = {"kept": {}, "seconds": 0.0, "curve": []}
        [progress] = broadcast_object_list([accelerator.is_main_process and (run.resume() or progress)])
        if progress["curve"]:
            say(f"Resuming {name} after step {len(progress['curve'])}.")
        practice = _open_practice(
            replace(request, say=say, kept=progress["kept"]), run, progress, accelerator
        )
        say(f"Training {name} from {request.parent.id} ({accelerator.device}).")
        with run.activity("Loading"):
            policy = open_policy(request.parent, settings, accelerator.device)
        with closing(policy):
            curve = optimise(PPO(policy, settings, accelerator), practice, run, progress, say)
            record: Json = {"method": "ppo", "reward": request.reward, "settings": asdict(settings)}
            record |= practice.record() | {"minutes": curve[-1]["minutes"], "curve": curve}
            return policy.register(name, record) if accelerator.is_main_process else None


def _open_practice(request: Request, run: Run, progress: Json, accelerator: Accelerator) -> Practice:
    if request.reward not in SIMULATED:
        return Contexts(resolve_name(SOURCES[request.reward])(request), request.settings, accelerator)
    practice = Simulated(request.reward, request.settings, accelerator)
    if (data := request.options["data"]) and not progress["curve"]:
        with run.activity("Pretraining the critics"):
            practice.pretrain(data)
        request.say(f"The critics were pretrained on {practice.corpus_turns:,} turns of the corpus.")
    return practice


def optimise(
    ppo: PPO, practice: Practice, run: Run, progress: Json, say: Callable[[str], None]
) -> list[Json]:
    """Take steps until the time or the practice runs out, and save after each."""
    accelerator, settings, curve = ppo.accelerator, ppo.settings, progress["curve"]
    if curve:
        ppo.load_state_dict(progress.pop("ppo"))
        practice.load_state_dict(progress.pop("practice"))
    columns = _COLUMNS + _OF_DIALOGUES * isinstance(practice, Simulated)
    say(_row({name: name for name in columns}, columns))
    allowed = 60 * settings.minutes or float("inf")

    def done() -> float:
        return min(1, max(progress["seconds"] / allowed, practice.progress))

    # A step is begun only if one of average length would still fit.
    while not curve or progress["seconds"] * (1 + 1 / len(curve)) <= allowed:
        with run.activity(f"Step {len(curve) + 1:,}"):
            run.sample(partial(_answers, ppo.policy))
            began, share = run.clock(), done()
            seed = hash((settings.seed, len(curve), accelerator.process_index))
            if not (work := practice.lessons(ppo.policy, seed)):
                break
            lessons, figures = work
            means = _means(figures | ppo.learn(lessons, seed, share))
        progress["seconds"] += run.seconds_since(began)
        curve.append({"step": len(curve) + 1, "minutes": round(progress["seconds"] / 60, 2), **means})
        run.save(progress | {"ppo": ppo.state_dict(), "practice": practice.state_dict()})
        run.report(len(curve), done(), means)
        say(_row(curve[-1], columns))
    if not any("clip_fraction" in figures for figures in curve):
        raise LusterError(
            "No checkpoint was made, because there was nothing to learn: "
            + (
                "no two answers to a context got different rewards."
                if any("words" in figures for figures in curve)
                else f"every context is longer than {settings.context_tokens:,} tokens (--context-tokens)."
            )
        )
    return curve


def _answers(policy: Policy[Any], conversations: Sequence[Conversation]) -> list[Turn]:
    groups = policy.sample(conversations, 1, ALL_BUT_GREEDY, seed=0)
    turns = {id(group.conversation): group.turns[0] for group in groups}
    return [turns.get(id(conversation), Turn()) for conversation in conversations]


def _means(figures: Figures) -> dict[str, float]:
    """Over all processes."""
    everyone = gather_object([dict(figures)])
    pooled = {
        name: [value for own in everyone for value in own.get(name, ())] for name in _COLUMNS + _OF_DIALOGUES
    }
    return {name: round(fmean(values), 4) for name, values in pooled.items() if values}


def _row(figures: Json, columns: Sequence[str]) -> str:
    def cell(name: str) -> str:
        value = figures.get(name, "-")
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    return " ".join(cell(name).rjust(max(len(name), 6)) for name in columns)

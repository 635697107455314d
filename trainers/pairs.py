"""Stored preferences as pairs of token sequences in the turn format, for DPO."""

from collections.abc import Sequence
from dataclasses import replace

from feedback_db import Preference, Snapshot
from luster.corpus.plain_acts import plain_acts
from luster.feedback import conversation_of
from luster.model import turn_format
from luster.model.checkpoints import Checkpoint
from luster.model.steps import Steps
from luster.model.vocabulary import Vocabulary
from luster.systems.registry import load_system
from luster.types import GENERAL, Act, Conversation, LusterError, Turn
from luster.world.acts import allowed_acts
from luster.world.venues import load_venues
from trainers.corrections import acts_in

Pair = dict[str, list[int]]  # trl's prompt_ids, chosen_ids and rejected_ids, and a mask for each side

_CHOSEN_STEPS = ("act", "value", "conduct", "response")  # the rest is tracked or looked up


def decided(snapshot: Snapshot) -> Snapshot:
    """The votes between two different replies to one history."""
    votes = [
        each
        for each in snapshot.preferences
        if not each.whole_dialogue
        and each.choice in ("a", "b")
        and each.a[0].reply.response != each.b[0].reply.response
    ]
    if not votes:
        raise LusterError(
            "DPO needs votes that prefer one reply to another, and there are none. "
            "PPO also learns from ratings and from votes on whole dialogues: leave out --method dpo."
        )
    return Snapshot(preferences=votes)


def token_pairs(
    votes: Sequence[Preference], parent: Checkpoint, vocabulary: Vocabulary, longest: int
) -> list[Pair]:
    """Less those whose history is longer than `longest` tokens, or that the parent could not have written."""
    sides = [(vote.a[0], vote.b[0]) if vote.choice == "a" else (vote.b[0], vote.a[0]) for vote in votes]
    prompts, replies = [], []
    for winner, loser in sides:
        conversation = conversation_of(winner.context)
        if len(prefix := vocabulary.prefix(turn_format.history(conversation.messages))) <= longest:
            prompts.append(list(prefix))
            replies += [(conversation, Turn.from_json(answer.reply.turn)) for answer in (winner, loser)]
    turns, pairs = _with_steps(replies, parent), []
    for prompt, *both in zip(prompts, turns[::2], turns[1::2], strict=True):
        pair = {"prompt_ids": prompt}
        for side, turn in zip(("chosen", "rejected"), both, strict=True):
            pair[f"{side}_ids"], pair[f"{side}_mask"] = _tokens(turn, parent.steps, vocabulary)
        if any(pair["chosen_mask"]) and any(pair["rejected_mask"]):
            pairs.append(pair)
    return pairs


def _with_steps(replies: list[tuple[Conversation, Turn]], parent: Checkpoint) -> list[Turn]:
    """A reply that is bare text takes the parent's own tracking, and the actions that its words say."""
    turns = [turn for _, turn in replies]
    if not parent.steps.tracks:
        return [Turn(domain=GENERAL, response=turn.response) for turn in turns]
    if bare := [at for at, turn in enumerate(turns) if not (turn.domain and turn.actions)]:
        said = acts_in([(replies[at][0], turns[at].response) for at in bare])
        for update in load_system(parent.name).respond([replies[at][0] for at in bare]):
            if update.done and not update.error:
                at = bare[update.position]
                turns[at] = _saying(update.turn, turns[at].response, said[update.position])
    return turns


def _saying(own: Turn, text: str, said: Sequence[Act]) -> Turn:
    domain = own.domain or GENERAL
    slots, acts = (own.state or {}).get(domain, {}), list[Act]()
    for act in plain_acts(load_venues(), said, domain, slots, own.database, text):
        if act._replace(value="") in allowed_acts(domain, slots, own.database, acts):
            acts.append(act)
    return replace(own, response=text, actions=tuple(acts[: turn_format.MAX_ACTS]) or own.actions)


def _tokens(turn: Turn, steps: Steps, vocabulary: Vocabulary) -> tuple[list[int], list[int]]:
    """A turn's tokens, and a 1 for each that is the policy's choice of what to say."""
    tokens, mask = list[int](), list[int]()
    try:
        asks = turn_format.taught(turn, steps)
    except ValueError:  # another kind of system wrote steps that this format does not allow
        asks = []
    for ask, text in asks:
        cue, answer = vocabulary.encode(ask.cue), vocabulary.answer(ask, text)
        tokens += [*cue, *answer]
        mask += [0] * len(cue) + [int(ask.step in _CHOSEN_STEPS and len(ask.options) != 1)] * len(answer)
    return tokens, mask

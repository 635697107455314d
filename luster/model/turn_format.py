"""The text of a turn, written once for training, decoding and RL scoring. With ¶ for the end token:

    user: a cheap place to eat in the north
    emotion: neutral
    domain: restaurant
    state: name:¶ food:¶ area: north; price range: cheap; book day:; book people:¶ book time:¶
    database: 2 found; name: Royal Spice; food: Indian; ...; booking needs book day, ...¶
    actions: recommend name: Royal Spice; offerbook;.
    conduct: neutral
    system: I recommend Royal Spice. Shall I book a table?¶

Only the messages are carried into the next turn.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from luster.model.script import Answer, Ask, Script
from luster.types import (
    CONDUCTS,
    DONTCARE,
    EMOTIONS,
    GENERAL,
    GREEDY,
    Act,
    DatabaseResult,
    Message,
    Sampling,
    Slots,
    State,
    Turn,
)
from luster.world.acts import allowed_acts, settle, takes_value
from luster.world.bookings import total_fare
from luster.world.ontology import DOMAINS
from luster.world.spelling import display

MAX_ACTS = 12
VALUE_TOKENS = 32
RESPONSE_TOKENS = 128
_SPEAKERS = {"user": "user", "assistant": "system"}
_NO_MORE_ACTS = "."
_EACH = " | "


def history(messages: Sequence[Message]) -> list[str]:
    """One piece a message. Line breaks become spaces, so that no message can pass for two."""
    return [f"\n{_SPEAKERS[role]}:{_spaced(text)}" for role, text in messages]


def track(emotional: bool, previous: State) -> Script[Turn]:
    """Emotion, domain, and that domain's state. The `previous` state is only a guess, for speed."""
    asks = [_label("emotion", EMOTIONS)] if emotional else []
    asks.append(_label("domain", (GENERAL, *DOMAINS), guess=next(reversed(previous), GENERAL)))
    labels = dict(zip(asks, (yield tuple(asks)), strict=True))
    chosen = {ask.step: answer.text.strip() for ask, answer in labels.items()}
    probabilities = {ask.step: _probabilities(answer) for ask, answer in labels.items()}
    domain, state = chosen["domain"], {}
    if domain != GENERAL and DOMAINS[domain].slots:
        form = tuple(_slot_asks(domain, previous.get(domain, {})))
        answers = dict(zip(form, (yield form), strict=True))
        slots = {ask.topic: value for ask, answer in answers.items() if (value := answer.text.strip(" ;"))}
        probabilities |= {ask.topic: _probabilities(answer) for ask, answer in answers.items() if ask.options}
        state = {domain: slots}
    return Turn(emotion=chosen.get("emotion"), domain=domain, state=state, probabilities=probabilities)


def consult(turn: Turn) -> Script[None]:
    """Show the model the turn's database result."""
    if turn.database is not None:
        yield (Ask("database", f"\ndatabase: {'; '.join(_database_lines(turn.database))}"),)


def reply(
    turn: Turn, emotional: bool, sampling: Sampling = GREEDY, hear: Callable[[Turn], None] | None = None
) -> Script[Turn]:
    """Actions, conduct and draft. `hear` is given the turn as its draft grows."""
    turn = settle(replace(turn, actions=(yield from _actions(turn, sampling))))
    if emotional:
        (answer,) = yield (_label("conduct", CONDUCTS, sampling.action_temperature),)
        probabilities = turn.probabilities | {"conduct": _probabilities(answer)}
        turn = replace(turn, conduct=answer.text.strip(), probabilities=probabilities)
    on_text = (lambda text: hear(replace(turn, draft=text.lstrip()))) if hear else None
    temperature = sampling.response_temperature
    (answer,) = yield (Ask("response", "\nsystem:", (), RESPONSE_TOKENS, temperature, on_text=on_text),)
    return replace(turn, draft=" ".join(answer.text.split()))


def taught(turn: Turn, emotional: bool, paper_mode: bool = False) -> list[tuple[Ask, str]]:
    """Every Ask of a labelled turn, with its right answer. Without actions, it stops after the state."""
    pairs = _walk(track(emotional, {}), _tracking_answers(turn, emotional))
    if turn.actions is None:
        return pairs
    pairs += _walk(consult(turn), iter([""]))
    script = reply(turn, emotional, Sampling(paper_mode=paper_mode))
    return pairs + _walk(script, _reply_answers(turn, emotional))


def grouped(acts: Sequence[Act]) -> dict[Act, list[str]]:
    """The values of each intent and slot, in order and without repeats."""
    groups: dict[Act, list[str]] = {}
    for act in dict.fromkeys(acts):
        groups.setdefault(act._replace(value=""), []).append(act.value)
    return groups


def _spaced(text: str) -> str:
    return "".join(f" {word}" for word in text.split())


def _label(step: str, labels: Sequence[str], temperature: float = 0.0, guess: str = "neutral") -> Ask:
    return Ask(step, f"\n{step}:", tuple(map(_spaced, labels)), temperature=temperature, guess=_spaced(guess))


def _probabilities(answer: Answer) -> dict[str, float]:
    return {option.strip(" ;"): round(chance, 4) for option, chance in answer.probabilities.items()}


def _slot_answer(value: str, categorical: bool) -> str:
    return _spaced(value) + ";" * categorical


def _slot_asks(domain: str, previous: Slots) -> Iterator[Ask]:
    opening = "\nstate:"
    for slot, values in DOMAINS[domain].slots.items():
        options = tuple(_slot_answer(value, True) for value in ("", *values, DONTCARE)) if values else ()
        guess = _slot_answer(previous.get(slot, ""), bool(values))
        yield Ask("state", f"{opening} {slot}:", options, VALUE_TOKENS, guess=guess, topic=slot)
        opening = ""


def _shown(database: DatabaseResult) -> Slots:
    entity = database.entity or {}
    shown = {slot: display(slot, value) for slot, value in entity.items() if slot not in ("domain", "id")}
    if database.booking and not DOMAINS[database.booking.domain].dispatched:
        shown["ref"] = database.booking.reference
    return shown


def _database_lines(database: DatabaseResult) -> Iterator[str]:
    yield f"{database.count} found"
    shown = _shown(database)
    if database.entity:
        attributes = DOMAINS[database.entity["domain"]].attributes
        yield from (f"{slot}: {shown.get(slot, 'unknown')}" for slot in attributes)
    if database.status == "incomplete":
        yield f"booking needs {', '.join(database.missing)}"
    elif database.status != "none":
        yield f"booking {database.status}"
    if "ref" in shown:
        yield f"ref: {shown['ref']}"
    if database.booking and (total := total_fare(database.booking)):
        yield f"total: {total}"  # a small model cannot multiply


def _act_option(act: Act) -> str:
    return _spaced(f"{act.intent} {act.slot}") + (":" if takes_value(act) else ";")


def _true_values(act: Act, slots: Slots, database: DatabaseResult | None) -> list[str]:
    """What an act can truthfully say, by the database result or else the state. A question is free."""
    if database is None or act.intent == "select":
        return []
    wished = {slot: display(slot, value) for slot, value in slots.items()}
    known = wished if act.intent == "nooffer" else wished | _shown(database) | {"choice": str(database.count)}
    total = total_fare(database.booking) if database.booking and act.slot == "price" else None
    return list(dict.fromkeys(filter(None, [known.get(act.slot), total])))


def _actions(turn: Turn, sampling: Sampling) -> Script[tuple[Act, ...]]:
    domain, temperature = turn.domain or GENERAL, sampling.action_temperature
    slots = (turn.state or {}).get(domain, {})
    said: list[Act] = []
    for _ in range(MAX_ACTS):
        allowed = allowed_acts(domain, slots, turn.database, said, sampling.paper_mode)
        acts = {_act_option(act): act for act in allowed}
        options = (*acts, _NO_MORE_ACTS) if said else tuple(acts)
        (choice,) = yield (Ask("act", "" if said else "\nactions:", options, temperature=temperature),)
        if choice.text == _NO_MORE_ACTS:
            break
        act, values = acts[choice.text], [""]
        if takes_value(act):
            true = [_spaced(value) for value in _true_values(act, slots, turn.database)]
            options = () if sampling.paper_mode else tuple(f"{value};" for value in true)
            guess = next(iter(options or true), None)
            (answer,) = yield (Ask("value", "", options, VALUE_TOKENS, temperature, guess, act.slot),)
            values = [answer.text[1:-1]] if options else list(map(str.strip, answer.text.split(_EACH)))
        said += [act._replace(value=value) for value in dict.fromkeys(values)]
    return tuple(said)


def _tracking_answers(turn: Turn, emotional: bool) -> Iterator[str]:
    if emotional:
        yield _spaced(turn.emotion or "neutral")
    domain = turn.domain or GENERAL
    yield _spaced(domain)
    for slot, values in DOMAINS[domain].slots.items():
        yield _slot_answer((turn.state or {}).get(domain, {}).get(slot, ""), bool(values))


def _reply_answers(turn: Turn, emotional: bool) -> Iterator[str]:
    groups = grouped(turn.actions or ())
    for act, values in groups.items():
        yield _act_option(act)
        if takes_value(act):
            yield _spaced(_EACH.join(values))
    if len(groups) < MAX_ACTS:
        yield _NO_MORE_ACTS
    if emotional:
        yield _spaced(turn.conduct or "neutral")
    yield _spaced(turn.response)


def _as_option(ask: Ask, text: str) -> str:
    """A labelled value gives way to the true one, which is all that the model could choose."""
    if ask.step != "value" or not ask.options:
        return text
    return f"{text};" if f"{text};" in ask.options else ask.options[0]


def _walk(script: Script[object], texts: Iterator[str]) -> list[tuple[Ask, str]]:
    pairs: list[tuple[Ask, str]] = []
    form = next(script, ())
    while form:
        given = [(ask, _as_option(ask, next(texts))) for ask in form]
        if wrong := [(ask, text) for ask, text in given if ask.options and text not in ask.options]:
            raise ValueError(f"{wrong[0][1]!r} is not allowed at the {wrong[0][0].step} step")
        pairs += given
        try:
            form = script.send(tuple(Answer(text) for _, text in given))
        except StopIteration:
            break
    return pairs

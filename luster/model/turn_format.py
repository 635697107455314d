"""The text of a turn, written once for training, decoding and RL scoring. With ¶ for the end token:

    user: a cheap place to eat in the north
    emotion: neutral
    domain: restaurant
    state: name:¶ food:¶ area: north; price range: cheap; book day:; book people:¶ book time:¶
    database: 2 found; name: Royal Spice; food: Indian; ...; booking needs book day, ...¶
    actions: recommend name: Royal Spice; offerbook;.
    conduct: neutral
    system: I recommend Royal Spice. Shall I book a table?¶

Only the messages are carried into the next turn. The other kinds of system switch steps off:

    delex      database: 2 found; booking needs book day, ...¶
               actions: recommend name; offerbook;.
               system: I recommend [name]. Shall I book a table?¶
    chitchat   the response alone
    modular    the response alone, after the last message and the actions that a policy chose
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from luster.model import placeholders
from luster.model.script import Answer, Ask, Script
from luster.model.steps import Steps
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


def track(steps: Steps, previous: State, ruled_out: frozenset[str] = frozenset()) -> Script[Turn]:
    """Emotion, domain, and that domain's state. The `previous` state is only a guess, for speed."""
    if not steps.tracks:
        return Turn()
    asks = [_label("emotion", EMOTIONS)] if steps.emotional else []
    domains = [name for name in (GENERAL, *DOMAINS) if name not in ruled_out]
    asks.append(
        _label("domain", domains, guess=next((d for d in reversed(previous) if d in domains), domains[0]))
    )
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


def consult(turn: Turn, steps: Steps) -> Script[None]:
    """Show the model the turn's database result."""
    if turn.database is not None:
        yield (Ask("database", f"\ndatabase: {'; '.join(database_lines(_seen(turn.database, steps)))}"),)


def decide(turn: Turn, steps: Steps, sampling: Sampling = GREEDY) -> Script[Turn]:
    """Actions and conduct. Delexicalised, every Ask has options, so a policy with no words can answer."""
    turn = settle(replace(turn, actions=(yield from _actions(turn, steps, sampling))))
    if steps.emotional:
        (answer,) = yield (_label("conduct", CONDUCTS, sampling.action_temperature),)
        probabilities = turn.probabilities | {"conduct": _probabilities(answer)}
        turn = replace(turn, conduct=answer.text.strip(), probabilities=probabilities)
    return placeholders.with_values(turn) if steps.delexicalised else turn


def reply(
    turn: Turn, steps: Steps, sampling: Sampling = GREEDY, hear: Callable[[Turn], None] | None = None
) -> Script[Turn]:
    """Actions and conduct, unless they are given, and the draft. `hear` gets the turn as its draft grows."""
    if steps.tracks:
        turn = yield from decide(turn, steps, sampling)

    def drafted(text: str) -> Turn:
        if steps.kind != "delex":
            return replace(turn, draft=text)
        return replace(placeholders.with_values(turn, text), draft=placeholders.fill(turn, text))

    on_text = (lambda text: hear(drafted(text.lstrip()))) if hear else None
    cue = f"{_brief(turn) if steps.kind == 'modular' else ''}\nsystem:"
    (answer,) = yield (
        Ask("response", cue, (), RESPONSE_TOKENS, sampling.response_temperature, on_text=on_text),
    )
    return drafted(" ".join(answer.text.split()))


def taught(turn: Turn, steps: Steps, paper_mode: bool = False) -> list[tuple[Ask, str]]:
    """Every Ask of a labelled turn, with its right answer. Without actions, it stops after the state.

    A turn with no domain is only history, and teaches nothing.
    """
    if turn.domain is None:
        return []
    pairs = _walk(track(steps, {}), _tracking_answers(turn, steps))
    if (response := _taught_response(turn, steps, paper_mode)) is None:
        return pairs
    if steps.tracks:
        pairs += _walk(consult(turn, steps), iter([""]))
    elif not steps.emotional:
        turn = replace(turn, conduct=None)
    texts = [*(_decisions(turn, steps) if steps.tracks else ()), _spaced(response)]
    return pairs + _walk(reply(turn, steps, Sampling(paper_mode=paper_mode)), iter(texts))


def taught_decisions(turn: Turn, steps: Steps, paper_mode: bool = False) -> list[tuple[Ask, str]]:
    """The Asks of `decide` alone, with their right answers."""
    if not _has_sayable_actions(turn, steps):
        return []
    return _walk(decide(turn, steps, Sampling(paper_mode=paper_mode)), _decisions(turn, steps))


def decision_options() -> list[str]:
    """Every option that a delexicalised `decide` can offer."""
    steps = Steps("delex")
    acts = (act for name in DOMAINS for act in _allowed(name, {}, DatabaseResult(0), (), steps, True))
    options = (*(_act_option(act, steps) for act in acts), _NO_MORE_ACTS, *map(_spaced, CONDUCTS))
    return list(dict.fromkeys(options))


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


def _seen(database: DatabaseResult, steps: Steps) -> DatabaseResult:
    return replace(database, entity=None, booking=None) if steps.delexicalised else database


def database_lines(database: DatabaseResult) -> Iterator[str]:
    yield f"{database.count} found"
    shown = placeholders.shown(database)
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


def _act_option(act: Act, steps: Steps) -> str:
    return _spaced(f"{act.intent} {act.slot}") + (":" if _has_value(act, steps) else ";")


def _has_value(act: Act, steps: Steps) -> bool:
    return takes_value(act) and not steps.delexicalised


def _brief(turn: Turn) -> str:
    """All that a modular system's generator is told of a turn."""
    acts = (
        _act_option(act, Steps()) + f"{_spaced(_EACH.join(values))};" * takes_value(act)
        for act, values in grouped(turn.actions or ()).items()
    )
    conduct = f"\nconduct: {turn.conduct}" if turn.conduct else ""
    return f"\ndomain: {turn.domain}\nactions:{''.join(acts)}{_NO_MORE_ACTS}{conduct}"


def _allowed(
    domain: str,
    slots: Slots,
    database: DatabaseResult | None,
    said: Sequence[Act],
    steps: Steps,
    paper_mode: bool,
) -> list[Act]:
    acts = allowed_acts(domain, slots, database, said, paper_mode)
    return [act for act in acts if _is_sayable(act, steps)]


def _is_sayable(act: Act, steps: Steps) -> bool:
    """Nothing could fill in the alternatives that a `select` offers."""
    return act.intent != "select" or not steps.delexicalised


def _has_sayable_actions(turn: Turn, steps: Steps) -> bool:
    return turn.actions is not None and all(_is_sayable(act, steps) for act in turn.actions)


def _true_values(act: Act, slots: Slots, database: DatabaseResult | None) -> list[str]:
    """What an act can truthfully say, by the database result or else the state. A question is free."""
    if database is None or act.intent == "select":
        return []
    wished = {slot: display(slot, value) for slot, value in slots.items()}
    found = placeholders.shown(database) | {"choice": str(database.count)}
    known = wished if act.intent == "nooffer" else wished | found
    total = total_fare(database.booking) if database.booking and act.slot == "price" else None
    return list(dict.fromkeys(filter(None, [known.get(act.slot), total])))


def _actions(turn: Turn, steps: Steps, sampling: Sampling) -> Script[tuple[Act, ...]]:
    domain, temperature = turn.domain or GENERAL, sampling.action_temperature
    slots = (turn.state or {}).get(domain, {})
    said: list[Act] = []
    for _ in range(MAX_ACTS):
        allowed = _allowed(domain, slots, turn.database, said, steps, sampling.paper_mode)
        acts = {_act_option(act, steps): act for act in allowed}
        options = (*acts, _NO_MORE_ACTS) if said else tuple(acts)
        (choice,) = yield (Ask("act", "" if said else "\nactions:", options, temperature=temperature),)
        if choice.text == _NO_MORE_ACTS:
            break
        act, values = acts[choice.text], [""]
        if _has_value(act, steps):
            true = [_spaced(value) for value in _true_values(act, slots, turn.database)]
            options = () if sampling.paper_mode else tuple(f"{value};" for value in true)
            guess = next(iter(options or true), None)
            (answer,) = yield (Ask("value", "", options, VALUE_TOKENS, temperature, guess, act.slot),)
            values = [answer.text[1:-1]] if options else list(map(str.strip, answer.text.split(_EACH)))
        said += [act._replace(value=value) for value in dict.fromkeys(values)]
    return tuple(said)


def _tracking_answers(turn: Turn, steps: Steps) -> Iterator[str]:
    if steps.emotional:
        yield _spaced(turn.emotion or "neutral")
    domain = turn.domain or GENERAL
    yield _spaced(domain)
    for slot, values in DOMAINS[domain].slots.items():
        yield _slot_answer((turn.state or {}).get(domain, {}).get(slot, ""), bool(values))


def _decisions(turn: Turn, steps: Steps) -> Iterator[str]:
    groups = grouped(turn.actions or ())
    for act, values in groups.items():
        yield _act_option(act, steps)
        if _has_value(act, steps):
            yield _spaced(_EACH.join(values))
    if len(groups) < MAX_ACTS:
        yield _NO_MORE_ACTS
    if steps.emotional:
        yield _spaced(turn.conduct or "neutral")


def _taught_response(turn: Turn, steps: Steps, paper_mode: bool) -> str | None:
    if steps.kind == "chitchat":
        return turn.response
    if not _has_sayable_actions(turn, steps):
        return None
    if steps.kind != "delex":
        return turn.response
    template, unfound = placeholders.delexicalise(turn)
    # A fact left in its own words is one that the model would have to invent, unless the user gave it.
    wished = (turn.state or {}).get(turn.domain or GENERAL, {})
    return template if paper_mode or all(act.slot in wished for act in unfound) else None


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

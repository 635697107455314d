"""The course of an errand in each domain."""

from dataclasses import replace

from luster.corpus.scripted.agent import Move, Reply
from luster.corpus.scripted.errand import CHANGEABLE, Errand
from luster.corpus.scripted.phrases import joined
from luster.corpus.scripted.scene import Derailed, Scene
from luster.types import DONTCARE, Entity, Slots
from luster.world.ontology import DOMAINS

VENUE_DOMAINS = ("restaurant", "hotel", "attraction")
_CONTACT = ("phone", "address", "postcode")
_TRIES = 8


def visit(scene: Scene, domain: str, foretold: Slots | None = None) -> None:
    """Find a restaurant, a place to stay or an attraction, perhaps with wishes `foretold` earlier."""
    errand = Errand(scene, domain)
    askable = [*_CONTACT, *(slot for slot in DOMAINS[domain].attributes if slot != "name")]
    askable = list(dict.fromkeys(askable)) if scene.chance(0.8) else list(_CONTACT)
    target = scene.rng.choice(scene.venues.rows(domain))
    if foretold:
        target = scene.rng.choice(scene.venues.query(domain, foretold))
        text = scene.phrase("user.resume", other=scene.phrase(f"short.{domain}"))
        _find_match(errand, errand.play("search", text, foretold), {}, target)
    elif scene.chance(0.3):
        if _call_by_name(errand, target, askable):
            return
    else:
        _search(errand, target, askable)
        for _ in range(min(2, max(1, scene.last.database.count - 1))):
            if scene.chance(0.3 if scene.last.database.count == 1 else 0.18):
                _ask_for_another(errand, "user.another")
    if scene.last.offered_details and scene.chance(0.3):
        asks = ("address", "phone", "entrance fee")
        known = tuple(slot for slot in asks if slot in errand.entity)
        scene.play(Move("ask", domain, scene.phrase("user.tell_more"), asks=known, about=errand.entity))
    for probability in (0.65, 0.3):
        if scene.chance(probability):
            errand.ask(askable)
    if scene.chance(0.08):
        scene.play(Move("unknown", domain, scene.phrase("user.unknown"), about=errand.entity))
    if DOMAINS[domain].booking and scene.last.move.wish != "decline":
        errand.book_or_decline(0.7)
        if scene.chance(0.15):
            errand.ask(askable)


def foretell(scene: Scene, domain: str) -> Slots:
    """Wishes for a later errand, which the user adds to the opening message of this one."""
    target = scene.rng.choice(scene.venues.rows(domain))
    slots = scene.rng.sample([slot for slot in ("area", "price range", "food") if slot in target], 1)
    wishes = {slot: target[slot] for slot in slots} | (
        {"type": target["type"]} if domain == "attraction" else {}
    )
    scene.foreseen = scene.phrase("user.as_well", thing=scene.voice(domain).thing(wishes))
    return wishes


def look_back(scene: Scene, domain: str) -> None:
    """Return to an earlier errand's venue with a question."""
    errand = Errand(scene, domain)
    asks = errand.pick_questions(_CONTACT)
    text = scene.phrase("user.back", topics=errand.voice.topics(asks), other=domain)
    scene.play(Move("ask", domain, text, asks=tuple(asks), about=errand.entity))


def _call_by_name(errand: Errand, target: Entity, askable: list[str]) -> bool:
    """Open with a venue's name. Returns whether that was a booking, which ends the errand."""
    domain, named = errand.domain, {"name": target["name"]}
    name = errand.voice.value("name", target["name"])
    if errand.chance(0.25):
        _call_unknown(errand)
        errand.play("search", errand.phrase("user.instead", words=name), named)
        return False
    if DOMAINS[domain].booking and errand.chance(0.4):
        wishes = errand.booking_wishes()
        given = errand.some(wishes)
        unit, details = errand.phrase(f"unit.{domain}"), errand.voice.details(given)
        text = errand.phrase("user.book_named", unit=unit, name=name, details=details)
        errand.see_booking_through(
            errand.begin(Move("book", domain, text, named | given, about=target)), wishes
        )
        return True
    if errand.chance(0.45):
        asks = errand.pick_questions(askable)
        text = errand.phrase("user.ask_named", topics=errand.voice.topics(asks), name=name)
        errand.begin(Move("ask", domain, text, named, tuple(asks), about=target))
    else:
        rule = "user.called" if errand.chance(0.25) else "user.named"
        text = errand.phrase(rule, name=name, noun=errand.phrase(f"noun.{domain}"))
        errand.begin(Move("search", domain, text, named, about=target))
    return False


def _call_unknown(errand: Errand) -> None:
    """Ask for a venue that the database lacks."""
    domain = errand.domain
    name, noun = errand.phrase(f"invented.{domain}"), errand.phrase(f"noun.{domain}")
    if errand.scene.venues.query(domain, {"name": name}):
        raise Derailed
    rule = errand.rng.choice(("called", "named", "named", "ask_named", "book_named"))
    unit = errand.phrase(f"unit.{domain}") if DOMAINS[domain].booking else "tickets"
    topics = errand.voice.topics(errand.pick_questions(_CONTACT))
    text = errand.phrase(f"user.{rule}", name=name, noun=noun, unit=unit, details="", topics=topics)
    errand.begin(Move("search", domain, text, {"name": name.lower()}))


def _search(errand: Errand, target: Entity, askable: list[str]) -> None:
    domain, venues = errand.domain, errand.scene.venues
    shared: Slots = {
        slot: value for slot in ("area", "price range") if slot in target and (value := errand.borrow(slot))
    }
    target = errand.rng.choice(venues.query(domain, shared) or [target])
    searchable = [slot for slot in DOMAINS[domain].slots if slot in target and slot != "name"]
    wishes = {
        slot: target[slot] for slot in searchable if target[slot] != "no" and errand.chance(0.7)
    } | shared
    if errand.chance(0.2):
        wishes = _unmeetable(errand, wishes)
    given = errand.some(wishes) | shared
    move = Move("search", domain, errand.voice.search(given), given)
    if given and errand.chance(0.1):
        asks = [slot for slot in errand.pick_questions(askable) if slot not in given] or ["phone"]
        move = replace(move, text=joined(move.text, errand.voice.ask(asks)), asks=tuple(asks))
    elif not given and DOMAINS[domain].booking and errand.chance(0.5):
        details = errand.some(errand.booking_wishes(), least=1)
        unit = errand.phrase(f"bare_unit.{domain}")
        text = errand.phrase("user.unit_for", unit=unit, details=errand.voice.details(details))
        move = replace(move, text=text, slots=details)
    elif given and DOMAINS[domain].booking and errand.chance(0.12):
        # Booking details alone are not yet an instruction to book.
        details = errand.some(errand.booking_wishes(), least=1)
        text = errand.phrase("user.occasion", details=errand.voice.details(details))
        move = replace(move, text=joined(move.text, text), slots=given | details)
    errand.voice.allusions.clear()
    _find_match(errand, errand.supply("search", errand.begin(move), wishes), wishes, target)
    unsaid = {slot: value for slot, value in wishes.items() if slot not in errand.slots}
    if unsaid and errand.chance(0.6):
        added = errand.some(unsaid, least=1)
        text = joined(*(errand.voice.part(slot, value, "clause") for slot, value in added.items()))
        _find_match(errand, errand.play("search", text, added), wishes, target)
    changeable = [slot for slot in CHANGEABLE if errand.slots.get(slot, DONTCARE) != DONTCARE]
    if changeable and errand.chance(0.08):
        other = errand.rng.choice(venues.rows(domain))
        offered: Slots = {slot: other[slot] for slot in CHANGEABLE if slot in other}
        unlike = {slot: value for slot, value in offered.items() if errand.slots.get(slot) != value}
        changes = errand.some(unlike or offered, least=1)
        _find_match(errand, errand.start_over(changes), wishes, target)
    elif changeable and errand.chance(0.3):
        slot = errand.rng.choice(changeable)
        _find_match(errand, errand.change("search", slot, errand.draw(slot)), wishes, target)
    errand.insist()


def _unmeetable(errand: Errand, wishes: Slots) -> Slots:
    if errand.domain == "restaurant" and errand.chance(0.4):
        return wishes | {"food": errand.phrase("invented.food")}
    slots = [slot for slot in wishes if slot not in ("parking", "internet", *errand.voice.allusions)]
    altered = (wishes | {slot: errand.draw(slot)} for slot in slots * 3)
    return next((other for other in altered if not errand.scene.venues.query(errand.domain, other)), wishes)


def _find_match(errand: Errand, reply: Reply, wishes: Slots, target: Entity) -> None:
    """Relax wishes, one at a time, until something is offered."""
    for _ in range(_TRIES):
        reply = errand.supply("search", reply, wishes)
        if not reply.did("nooffer"):
            return
        unmet = [
            slot
            for slot, value in errand.slots.items()
            if slot in target and value not in (target[slot], DONTCARE)
        ]
        if not unmet:
            break
        slot = next((slot for slot in (*reply.requested, "destination") if slot in unmet), unmet[-1])
        if slot != "destination" and errand.chance(0.3):
            text = errand.phrase("user.relax", topic=errand.phrase(f"choice_of.{slot}"))
            reply = errand.play("search", text, {slot: DONTCARE})
        else:
            text = errand.phrase("user.instead", words=errand.voice.part(slot, target[slot], "bare"))
            reply = errand.play("search", text, {slot: target[slot]})
    raise Derailed


def _ask_for_another(errand: Errand, rule: str) -> None:
    text, emotion, before = errand.phrase(rule), "neutral", errand.entity
    if errand.chance(errand.scene.temper):
        text, emotion = joined(errand.phrase("complaint.offer"), text), "dissatisfied"
    reply = errand.play("another", text, emotion=emotion)
    if reply.entity == before and reply.database.count > 1 and not DOMAINS[errand.domain].timetabled:
        raise Derailed


def travel(scene: Scene, domain: str) -> None:
    """Find a train."""
    errand = Errand(scene, domain)
    target = scene.rng.choice(scene.venues.rows(domain))
    wishes = {slot: target[slot] for slot in ("departure", "destination", "day")}
    wishes["day"] = errand.borrow("day") or wishes["day"]
    time_slot = scene.rng.choice(("leave at", "arrive by"))
    if scene.chance(0.93):
        wishes[time_slot] = errand.draw(time_slot)
    if scene.chance(0.06):
        wishes["destination"] = scene.phrase("invented.station")
    given = errand.some(wishes)
    if scene.chance(0.12):
        given["book people"] = errand.draw("book people")
    reply = errand.supply(
        "search", errand.begin(Move("search", domain, errand.voice.search(given), given)), wishes
    )
    if not reply.did("nooffer") and scene.chance(0.2):
        slot = scene.rng.choice([slot for slot in ("day", time_slot) if slot in wishes])
        if errand.slots.get(slot, DONTCARE) != DONTCARE:
            reply = errand.change("search", slot, errand.draw(slot))
    _find_match(errand, reply, wishes, {"destination": target["destination"], time_slot: "13:00"})
    errand.insist()
    if scene.chance(0.35):
        # The other way there is no train to be had: the one on offer is the nearest to the time.
        earlier = ("arrive by" in errand.slots) == scene.chance(0.65)
        _ask_for_another(errand, "user.earlier" if earlier else "user.later")
    askable = ("price", "duration", "train id", "arrive by", "leave at")
    if scene.chance(0.5):
        errand.ask(askable)
    if scene.last.move.wish != "decline":
        errand.book_or_decline(0.65)


def ride(scene: Scene, domain: str) -> None:
    """Order a taxi, between venues that came up earlier if there are any."""
    errand, rng = Errand(scene, domain), scene.rng
    known = [other for other in scene.settled if other in VENUE_DOMAINS]
    ends = dict(zip(rng.sample(("departure", "destination"), 2), rng.sample(known, len(known)), strict=False))
    wishes: Slots = {}
    for slot, preposition in (("departure", "from"), ("destination", "to")):
        if slot in ends:
            venue = scene.settled[ends[slot]]
            wishes[slot] = venue["name"]
            kind = (
                venue["type"] if venue.get("type") in ("museum", "college", "park", "theatre") else ends[slot]
            )
            if scene.chance(0.8):
                errand.voice.allusions[slot] = f"{preposition} {rng.choice(('the', 'the', 'that'))} {kind}"
        else:
            wishes[slot] = rng.choice(scene.venues.rows(rng.choice(VENUE_DOMAINS)))["name"]
    time_slot = rng.choice(("leave at", "leave at", "arrive by"))
    table = scene.state.get("restaurant", {}).get("book time")
    if table and ends.get("destination") == "restaurant" and scene.chance(0.7):
        time_slot = "arrive by"
        errand.voice.allusions[time_slot] = scene.phrase("user.in_time")
        wishes[time_slot] = table
    else:
        wishes[time_slot] = errand.draw(time_slot)
    if wishes["departure"] == wishes["destination"]:
        raise Derailed
    given = errand.some(wishes)
    errand.supply("book", errand.begin(Move("book", domain, errand.voice.search(given), given)), wishes)
    if scene.chance(0.15):
        errand.change("rebook", time_slot, errand.draw(time_slot))
    if scene.chance(0.15):
        errand.play("recall", scene.phrase("user.car"))


def seek_help(scene: Scene, domain: str) -> None:
    """Reach the police or the hospital."""
    errand = Errand(scene, domain)
    move = Move("search", domain, scene.phrase(f"user.{domain}"))
    if "department" in DOMAINS[domain].slots and scene.chance(0.4):
        department = errand.draw("department")
        text = scene.phrase("user.department", words=department.removesuffix(" department"))
        move = replace(move, text=text, slots={"department": department})
    if scene.chance(0.6):
        plight = scene.phrase(f"fearful.{domain}")
        alone = not move.slots and scene.chance(0.35)
        move = replace(move, text=plight if alone else joined(plight, move.text), emotion="fearful")
    if scene.chance(0.3):
        asks = errand.pick_questions(_CONTACT)
        move = replace(move, text=joined(move.text, errand.voice.ask(asks)), asks=tuple(asks))
    scene.play(move)
    if scene.chance(0.6):
        errand.ask(_CONTACT)

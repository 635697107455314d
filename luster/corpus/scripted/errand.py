"""What a scripted user does in any domain: give details when asked, ask questions, and book."""

from collections.abc import Sequence
from dataclasses import replace

from luster.corpus.scripted.agent import Move, Reply, Wish
from luster.corpus.scripted.phrases import first_rule, joined
from luster.corpus.scripted.scene import Derailed, Scene
from luster.types import DONTCARE, Entity, Slots
from luster.world.bookings import is_taken
from luster.world.ontology import DOMAINS

CHANGEABLE = ("area", "food", "price range")
_DAY_SLOTS = ("book day", "day")
_PATIENCE = 6  # questions in a row


class Errand:
    def __init__(self, scene: Scene, domain: str) -> None:
        self.scene, self.domain, self.rng = scene, domain, scene.rng
        self.voice = scene.voice(domain)
        self.chance, self.phrase = scene.chance, scene.phrase

    @property
    def slots(self) -> Slots:
        return self.scene.state.get(self.domain, {})

    @property
    def entity(self) -> Entity:
        return self.scene.settled[self.domain]

    def play(self, wish: Wish, text: str, slots: Slots | None = None, emotion: str = "neutral") -> Reply:
        return self.scene.play(Move(wish, self.domain, text, slots or {}, emotion=emotion))

    def begin(self, move: Move) -> Reply:
        if self.scene.foreseen:
            move = replace(move, text=joined(move.text, self.scene.foreseen))
            self.scene.foreseen = ""
        if self.chance(0.5 if self.scene.state else 0.2):
            lead_in = self.phrase("user.also" if self.scene.state else "user.hello")
            move = replace(move, text=joined(lead_in, move.text))
        return self.scene.play(move)

    def some(self, slots: Slots, least: int = 0) -> Slots:
        kept = self.rng.sample(list(slots), max(self.rng.randint(least, len(slots)) for _ in range(2)))
        return {slot: slots[slot] for slot in kept}

    def draw(self, slot: str) -> str:
        return self.scene.draw(self.domain, slot, unlike=self.slots.get(slot))

    def borrow(self, slot: str) -> str | None:
        """Now and then, a value that an earlier errand settled, which the user will only allude to."""
        sources = {
            other: value
            for other, slots in self.scene.state.items()
            for name in (_DAY_SLOTS if slot in _DAY_SLOTS else (slot,))
            if other != self.domain
            and (value := self.scene.settled.get(other, {}).get(name) or slots.get(name, DONTCARE))
            != DONTCARE
        }
        if len(sources) != 1 or not first_rule(f"{slot}.same") or not self.chance(0.6):
            return None
        ((other, value),) = sources.items()
        if slot in DOMAINS[other].attributes and other != "train" and slot not in self.scene.state[other]:
            told = (act for exchange in self.scene.exchanges for act in exchange.turn.actions or ())
            if not any(act[1:] == (other, slot, value) for act in told):
                return None
        self.voice.allusions[slot] = self.phrase(f"{slot}.same", other=other)
        return value

    def supply(self, wish: Wish, reply: Reply, wishes: Slots) -> Reply:
        """Answer the agent's questions until it has no more."""
        for _ in range(_PATIENCE):
            if not reply.requested or reply.did("nooffer"):
                return reply
            asked = reply.requested
            given = {slot: wishes[slot] for slot in asked if slot in wishes}
            if "leave at" in asked and "arrive by" in wishes:
                given["arrive by"] = wishes["arrive by"]
            if wish == "search" and not DOMAINS[self.domain].timetabled and (aside := self._sidestep(reply)):
                reply = aside
                continue
            if not given:
                rule = "user.any" if len(asked) == 1 else "user.any_of_them"
                text = self.phrase(rule, topic=self.phrase(f"choice_of.{asked[0]}"))
                reply = self.play(wish, text, dict.fromkeys(asked, DONTCARE))
                continue
            unsaid = {slot: value for slot, value in wishes.items() if slot not in self.slots}
            if self.chance(0.15):
                given = self.some(given, least=1)
            elif self.chance(0.2):
                given = unsaid | given
            # A lone number or place is only clear as the answer to a lone question.
            text = self.voice.answer(given, prompted=[*given] == asked)
            if wish == "search" and DOMAINS[self.domain].refusable and self.chance(0.15):
                # Too early: no venue has been named, so the agent offers one first.
                early = self.some(self.booking_wishes(), least=1)
                text, given = joined(text, self._booking_request(early)), given | early
            reply = self.play(wish, text, given)
        raise Derailed

    def _sidestep(self, reply: Reply) -> Reply | None:
        """Now and then, leave the agent's question unanswered, and say something else."""
        if self.chance(0.08):
            return self.play("suggest", self.phrase("user.suggest"))
        if self.slots and self.chance(0.07):
            asks = self.pick_questions([slot for slot in DOMAINS[self.domain].attributes if slot != "name"])
            text = self.voice.ask(asks)
            return self.scene.play(Move("ask", self.domain, text, asks=tuple(asks), about=reply.entity))
        changeable = [slot for slot in CHANGEABLE if self.slots.get(slot, DONTCARE) != DONTCARE]
        if changeable and self.chance(0.14):
            slot = self.rng.choice(changeable)
            return self.change("search", slot, self.draw(slot))
        return None

    def change(self, wish: Wish, slot: str, value: str, about: Entity | None = None) -> Reply:
        """Change a value, calmly, with an apology, or with a complaint that the agent got it wrong."""
        words = self.voice.part(slot, value, "bare")
        emotion = self.rng.choice(("neutral", "neutral", "apologetic", "dissatisfied"))
        if emotion == "dissatisfied" and self.chance(0.3):
            words = words.upper()
        if emotion == "neutral":
            rule = "user.rebook" if wish == "rebook" and self.chance(0.6) else "user.instead"
            text = joined(self.phrase("neutral.change"), self.phrase(rule, words=words))
        else:
            old = self.voice.value(slot, self.slots[slot])
            remark = self.phrase("apologetic.mistake" if emotion == "apologetic" else "complaint.wrong")
            text = joined(remark, self.phrase("user.correction", words=words, old=old))
        return self.scene.play(Move(wish, self.domain, text, {slot: value}, emotion=emotion, about=about))

    def start_over(self, slots: Slots) -> Reply:
        """Change several wishes at once."""
        instead = self.phrase("user.instead", words=self.voice.details(slots, "bare"))
        return self.play("search", joined(self.phrase("neutral.change"), instead), slots)

    def insist(self) -> None:
        """Say a wish again, crossly, although the agent had it right."""
        wishes = {slot: value for slot, value in self.slots.items() if value != DONTCARE and slot != "name"}
        if wishes and self.chance(self.scene.temper / 2):
            words = self.voice.details(self.some(wishes, least=1), "bare")
            self.play("search", f"{self.phrase('complaint.repeat')} {words}.", emotion="dissatisfied")

    def pick_questions(self, askable: Sequence[str]) -> list[str]:
        unsaid = [slot for slot in askable if slot not in self.slots]
        return self.rng.sample(unsaid, min(len(unsaid), self.rng.choice((1, 1, 1, 1, 1, 2, 2, 3))))

    def ask(self, askable: Sequence[str]) -> None:
        asks = self.pick_questions(askable)
        wish: Wish = "ask"
        text = self.voice.ask(asks)
        if self.scene.last.did("offerbook") and self.chance(0.15):
            wish, text = "decline", joined(self.phrase("user.decline"), text)
        self.scene.play(Move(wish, self.domain, text, asks=tuple(asks), about=self.entity))

    def booking_wishes(self) -> Slots:
        """Booking details. A first choice is refused more often than in life, so that the reply is learnt."""
        needed = [slot for slot in DOMAINS[self.domain].booking if slot.startswith("book")]
        draws = [{slot: self.draw(slot) for slot in needed} for _ in range(3)]
        seed = self.scene.conversation.seed
        wishes = next((details for details in draws if is_taken(seed, self.domain, details)), draws[0])
        return {slot: self.slots.get(slot) or self.borrow(slot) or value for slot, value in wishes.items()}

    def _booking_request(self, given: Slots) -> str:
        details = [self.voice.details(given)]
        if "book day" in DOMAINS[self.domain].slots.keys() - self.slots.keys() - given.keys() and self.chance(
            0.2
        ):
            details.insert(self.rng.randint(0, 1), self.phrase("user.vague_day"))
        rule = "user.book" if given else "user.book_it"
        return self.phrase(rule, unit=self.phrase(f"unit.{self.domain}"), details=" ".join(details))

    def book_or_decline(self, probability: float) -> None:
        offered = self.scene.last.did("offerbook")
        if not self.chance(probability):
            if offered and self.chance(0.7):
                self.scene.play(Move("decline", self.domain, self.phrase("user.decline"), about=self.entity))
            return
        wishes = self.booking_wishes()
        given = self.some({slot: value for slot, value in wishes.items() if slot not in self.slots})
        if offered and not given and self.chance(0.7):
            text = self.phrase("user.yes")
        elif offered and given and self.chance(self.scene.terse):
            text = joined("Yes,", self.voice.details(given, "bare") + ".")
        else:
            text = self._booking_request(given)
        if self.chance(0.12):
            text = joined(text, self.phrase("user.reference"))
        elif "book day" in wishes and "book day" not in self.slots | given and self.chance(0.15):
            text = joined(text, self.phrase("user.no_day"))
        if "name" in self.entity:
            given["name"] = self.entity["name"]
        self.see_booking_through(
            self.scene.play(Move("book", self.domain, text, given, about=self.entity)), wishes
        )

    def see_booking_through(self, reply: Reply, wishes: Slots) -> None:
        entity = reply.entity
        reply = self.supply("book", reply, wishes)
        if reply.did("book") and self.chance(0.15):
            slot = self.rng.choice(list(wishes))
            reply = self.change("rebook", slot, self.draw(slot), entity)
        while reply.did("nobook"):
            if self.chance(0.1):
                self.scene.play(Move("decline", self.domain, self.phrase("user.give_up"), about=entity))
                return
            slot = self.rng.choice(DOMAINS[self.domain].refusable)
            value = self.draw(slot)
            if slot == "book stay" and self.slots[slot] != "1":
                value = str(self.rng.randrange(1, int(self.slots[slot])))
            text = self.phrase("user.instead", words=self.voice.part(slot, value, "bare"))
            reply = self.play("book", text, {slot: value})
        if reply.entity != entity:
            raise Derailed
        if self.chance(0.08):
            self.scene.play(Move("recall", self.domain, self.phrase("user.recall"), about=entity))
        elif self.chance(0.03):
            self.scene.play(Move("cancel", self.domain, self.phrase("user.cancel"), about=entity))

"""Dialogues between a scripted user and an exemplary agent, covering what the corpus lacks."""

from contextlib import suppress
from random import Random

from luster.corpus.scripted.agent import Move, Wish
from luster.corpus.scripted.errands import VENUE_DOMAINS, ride, seek_help, travel, visit
from luster.corpus.scripted.scene import Derailed, Scene
from luster.types import GENERAL, Dialogue
from luster.world.venues import Venues

_ERRANDS = {"train": travel, "taxi": ride, "police": seek_help, "hospital": seek_help}
_WEIGHTS = {"restaurant": 10, "hotel": 10, "train": 9, "attraction": 6, "taxi": 2, "police": 2, "hospital": 2}
_ASIDES: tuple[Wish, ...] = ("abilities", "off_topic", "off_topic", "unclear")


def scripted_dialogue(venues: Venues, rng: Random) -> Dialogue:
    """One labelled training dialogue, decided by `rng` alone."""
    while True:
        with suppress(Derailed):
            scene = Scene(venues, rng)
            _act_out(scene)
            return Dialogue(f"scripted-{scene.conversation.seed:08x}", "train", tuple(scene.exchanges))


def _act_out(scene: Scene) -> None:
    rng = scene.rng
    if scene.chance(0.1):
        scene.complain(GENERAL)
    elif scene.chance(0.12):
        scene.play(Move("greeting", GENERAL, scene.phrase("user.greeting")))
    domains = list(
        dict.fromkeys(rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=rng.choice((1, 2, 2))))
    )
    if "taxi" not in domains and scene.chance(0.25 * len(set(domains) & set(VENUE_DOMAINS))):
        domains.append("taxi")
    for domain in domains:
        if scene.chance(0.08):
            wish = rng.choice(_ASIDES)
            scene.play(Move(wish, GENERAL, scene.phrase(f"user.{wish}")))
        _ERRANDS.get(domain, visit)(scene, domain)
        if scene.last.did("reqmore") and scene.last.conduct != "apologetic" and scene.chance(0.08):
            scene.play(Move("thanks", GENERAL, scene.phrase("satisfied.thanks"), emotion="satisfied"))
    if scene.chance(0.6):
        if scene.chance(scene.temper):
            rule, emotion = "complaint.goodbye", "dissatisfied"
        else:
            emotion = rng.choice(("satisfied", "satisfied", "neutral"))
            rule = f"{emotion}.goodbye"
        scene.play(Move("goodbye", GENERAL, scene.phrase(rule), emotion=emotion))

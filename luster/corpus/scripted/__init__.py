"""Dialogues between a scripted user and an exemplary agent, covering what the corpus lacks."""

from contextlib import suppress
from random import Random

from luster.corpus.scripted.agent import EMERGENCIES, Move, Wish
from luster.corpus.scripted.errands import VENUE_DOMAINS, foretell, look_back, ride, seek_help, travel, visit
from luster.corpus.scripted.scene import Derailed, Scene
from luster.types import GENERAL, Dialogue
from luster.world.venues import Venues

_ERRANDS = {"train": travel, "taxi": ride, "police": seek_help, "hospital": seek_help}
_WEIGHTS = {"restaurant": 10, "hotel": 10, "train": 9, "attraction": 8, "taxi": 3, "police": 2, "hospital": 2}
_ASIDES: tuple[Wish, ...] = ("abilities", "off_topic", "off_topic", "off_topic", "off_topic", "unclear")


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
    foretold = {}
    if (
        len(domains) > 1
        and domains[1] in VENUE_DOMAINS
        and domains[0] not in EMERGENCIES
        and scene.chance(0.2)
    ):
        foretold[domains[1]] = foretell(scene, domains[1])
    for domain in domains:
        if scene.chance(0.16):
            wish = rng.choice(_ASIDES)
            scene.play(Move(wish, GENERAL, scene.phrase(f"user.{wish}")))
        if domain in VENUE_DOMAINS:
            visit(scene, domain, foretold.get(domain))
        else:
            _ERRANDS[domain](scene, domain)
        if scene.last.did("reqmore") and scene.last.conduct != "apologetic" and scene.chance(0.08):
            scene.play(Move("thanks", GENERAL, scene.phrase("satisfied.thanks"), emotion="satisfied"))
        elif domain != domains[-1] and "anything else" in scene.last.text and scene.chance(0.1):
            scene.play(Move("more", GENERAL, scene.phrase("user.more")))
    if domains[0] in VENUE_DOMAINS and len(domains) > 1 and scene.chance(0.25):
        look_back(scene, domains[0])
    if scene.chance(0.6):
        if scene.chance(scene.temper):
            rule, emotion = "complaint.goodbye", "dissatisfied"
        else:
            emotion = rng.choice(("satisfied", "satisfied", "neutral"))
            rule = f"{emotion}.goodbye"
        scene.play(Move("goodbye", GENERAL, scene.phrase(rule), emotion=emotion))

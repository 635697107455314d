"""Who is shown what. A study has one seat for each rater, and all its seats are laid out when it opens."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations, count, islice
from random import Random
from typing import Literal, NamedTuple, get_args

from feedback_db import Choice
from luster.study.settings import Settings
from luster.world.goals import Goal, draw_goal
from luster.world.venues import load_venues


class Step(NamedTuple):
    kind: Literal["chat", "rate", "correct", "check"]
    systems: Sequence[str] = ()  # of a chat: A, then B
    item: int = 0  # a chat's place in the plan's goals, or the id of a stored comparison
    swapped: bool = False  # whether a stored comparison's b is shown as A
    expected: str = ""  # what an attention check tells the rater to choose


Seat = list[Step]


def study_goals(settings: Settings) -> list[Goal]:
    drawn = (draw_goal(load_venues(), settings.goal_set, number, settings.seed) for number in count())
    return list(
        islice((goal for goal in drawn if len(goal.tasks) <= settings.tasks_per_goal), settings.goals)
    )


def chat_seats(settings: Settings) -> list[Seat]:
    """After any seat, the counts of two pairs, two goals or a pair's sides differ by one at most."""
    random = Random(settings.seed)
    pairs = list(combinations(settings.systems, 2))
    random.shuffle(pairs)
    uses: Counter[object] = Counter()
    met: dict[object, list[int]] = defaultdict(lambda: [0] * settings.goals)  # how often each goal was
    seats = []
    for number in range(settings.raters):
        seen, steps = [0] * settings.goals, []
        for slot in range(number * settings.comparisons, (number + 1) * settings.comparisons):
            lap, place = divmod(slot, len(pairs))
            pair = pairs[place]
            if lap % 2:  # the other way round from the lap before
                shown = pair if uses["order", pair[::-1]] > uses["order", pair] else pair[::-1]
            else:
                shown = pair if uses["lead", pair[0]] <= uses["lead", pair[1]] else pair[::-1]
            counts = [met["any"], met["pair", pair], met["order", shown]]
            *_, goal = min(zip(seen, *counts, count()))
            for by_goal in (seen, *counts):
                by_goal[goal] += 1
            uses.update([("order", shown), ("lead", shown[0])])
            uses["lead", shown[1]] -= 1
            steps.append([Step("chat", shown, goal)])
        seats.append(_ordered(steps, settings, random))
    return seats


def items_needed(settings: Settings) -> int:
    return settings.raters * settings.comparisons // settings.raters_per_item


def annotation_seats(settings: Settings, items: Sequence[list[Step]]) -> list[Seat]:
    """Each item goes to `raters_per_item` seats or more, with its sides swapped for every other one."""
    random = Random(settings.seed)
    seats = []
    for number in range(settings.raters):
        steps = []
        for slot in range(number * settings.comparisons, (number + 1) * settings.comparisons):
            lap, place = divmod(slot, len(items))
            steps.append([step._replace(swapped=bool((lap + place) % 2)) for step in items[place]])
        seats.append(_ordered(steps, settings, random))
    return seats


def _ordered(groups: list[list[Step]], settings: Settings, random: Random) -> Seat:
    """Shuffled, so that no side or goal is always met first. Attention checks fall anywhere after that."""
    random.shuffle(groups)
    for _ in range(settings.attention_checks):
        check = Step("check", expected=random.choice(get_args(Choice)))
        groups.insert(random.randint(1, len(groups)), [check])
    return [step for group in groups for step in group]

"""The leaderboard beside other libraries, and the Results and Data pages on a large database. CPU time."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import evalica
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.bench import Bench, Figure
from benchmarks.coverage import Design
from feedback_db import HUMAN, Store
from feedback_db.records import Json
from feedback_db.rows import insert, insert_comparison, insert_message, insert_reply, now
from luster.corpus.scripted import scripted_dialogue
from luster.results.evidence import Evidence, Scope
from luster.study.statistics.clustered import Floats
from luster.study.statistics.leaderboard import POINTS, leaderboard
from luster.ui.data_page import listing
from luster.ui.results_page import report_html
from luster.world.goals import draw_goals
from luster.world.venues import load_venues

TURNS = 200_000  # with half as many votes
_MESSAGES = 5  # in a chat
_RESAMPLES = 200  # the fewest that give a usable interval
_SYSTEMS = [f"system-{number}" for number in range(8)]


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least of several runs, on one thread."""

    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    with threadpool_limits(1):
        return min(once() for _ in range(repeats))


def llmfao_votes(folder: Path) -> pd.DataFrame:
    votes = pd.read_csv(folder / "votes" / "llmfao.csv")
    score = votes["winner"].map({"left": 1.0, "right": 0.0, "tie": 0.5})
    columns = {"a": votes["left"], "b": votes["right"], "score": score, "rater": votes["worker"]}
    return pd.DataFrame(columns | {"conversation": votes.index})


def with_statsmodels(votes: pd.DataFrame) -> pd.DataFrame:
    """Ratings about 0 and their rater-clustered standard errors, by logistic regression."""
    import statsmodels.api as sm

    sides, systems = pd.factorize(pd.concat([votes["a"], votes["b"]]), sort=True)
    centred = np.eye(len(systems))[:, 1:] - 1 / len(systems)
    a, b = centred[sides.reshape(2, -1)]
    model = sm.GLM(votes["score"].to_numpy(), a - b, sm.families.Binomial())
    fit = model.fit(method="newton", cov_type="cluster", cov_kwds={"groups": pd.factorize(votes["rater"])[0]})
    errors = np.sqrt(np.diag(centred @ fit.cov_params() @ centred.T))
    return POINTS * pd.DataFrame({"rating": centred @ fit.params, "error": errors}, systems)


def with_evalica(votes: pd.DataFrame, resamples: int = _RESAMPLES) -> pd.DataFrame:
    """The same by a bootstrap of raters. It is spared the raw votes: it gets one weight for each pair."""
    sides, systems = pd.factorize(pd.concat([votes["a"], votes["b"]]), sort=True)
    (a, b), score, raters = sides.reshape(2, -1), votes["score"].to_numpy(), pd.factorize(votes["rater"])[0]
    pair, pairs = pd.factorize(np.concatenate([a * len(systems) + b, b * len(systems) + a]))
    points = np.zeros((raters.max() + 1, len(pairs)))
    np.add.at(points, (np.tile(raters, 2), pair), np.concatenate([score, 1 - score]))
    winners, losers = (side.tolist() for side in np.divmod(pairs, len(systems)))
    won, index = [evalica.Winner.X] * len(pairs), pd.RangeIndex(len(systems))

    def ratings(draws: Floats) -> Floats:
        scores = evalica.bradley_terry(winners, losers, won, index, (draws @ points).tolist()).scores
        logarithms = np.log(scores.sort_index().to_numpy())
        return logarithms - logarithms.mean()

    draws = np.random.default_rng(0).multinomial(
        len(points), np.full(len(points), 1 / len(points)), resamples
    )
    errors = np.std([ratings(each) for each in draws], axis=0)
    return POINTS * pd.DataFrame({"rating": ratings(np.ones(len(points))), "error": errors}, systems)


def ranking(bench: Bench) -> Iterator[Figure]:
    """From a data frame of votes to ratings with rater-clustered intervals."""
    random = np.random.default_rng(bench.seed)
    samples = {
        "a study's 500 votes": Design("", 4, 50, 10, taste=0.5).draw(random),
        f"{bench.scaled(2000) * 50:,} votes": Design("", 20, bench.scaled(2000), 50, taste=0.5).draw(random),
    }
    if folder := os.environ.get("LUSTER_TEST_DATA"):
        samples["llmfao"] = llmfao_votes(Path(folder))
    peers = {"statsmodels": with_statsmodels, f"evalica, {_RESAMPLES} resamples": with_evalica}
    for name, votes in samples.items():
        ours = 1000 * cpu_seconds(lambda: leaderboard(votes).standings, 5)  # noqa: B023
        for peer, rank in peers.items():
            with suppress(ModuleNotFoundError):  # statsmodels comes only with the dev extra
                theirs = 1000 * cpu_seconds(partial(rank, votes), 3)
                yield Figure(f"Leaderboard, {name}", ours, "ms", peer, theirs, must=2)


def fill(store: Store, turns: int, seed: int = 0) -> None:
    """Chats of both modes with real Turns, two ratings each, and a vote for every two turns."""
    random, moment = Random(seed), {"created_at": now()}
    exchanges = [each for _ in range(40) for each in scripted_dialogue(load_venues(), random).exchanges]
    said = [(each.user, each.turn.to_json()) for each in exchanges]
    goals = [goal.to_json() for goal in draw_goals(load_venues(), "evaluation", 20)]
    with store.connections.writing() as db:

        def label(kind: str, message: int | None, side: str | None, value: object) -> None:
            row = {"comparison_id": comparison, "kind": kind, "message_id": message, "side": side}
            insert(db, "labels", **row, value=value, **who, ordinal=0, extent=len(sent), **moment)

        for number in range(turns // (2 * _MESSAGES)):
            who = {"source": HUMAN, "rater": f"rater-{number // 10}"}
            if number % 10 == 0:
                insert(db, "raters", pseudonym=who["rater"])
            systems = dict(zip("ab", random.sample(_SYSTEMS, 2), strict=True))
            two_chats = number % 5 == 0  # one vote, where picking replies gives six
            about: Json = {
                "goal": random.choice(goals),
                "seed": 0,
                "settings": {},
                "opening": [],
                **who,
                **moment,
            }
            about |= {f"system_{side}": name for side, name in systems.items()}
            mode = "two_chats" if two_chats else "pick"
            comparison = insert_comparison(db, key=str(number), mode=mode, changed_at=now(), **about)
            sent = ["a", "b"] * _MESSAGES if two_chats else ["shared"] * _MESSAGES
            for thread in sent:
                sides = [thread] if two_chats else ["a", "b"]
                row = {"comparison_id": comparison, "thread": thread, "continued": sides[0], **moment}
                message = insert_message(db, text=random.choice(said)[0], note={}, **row)
                for side, (_, turn) in zip(sides, random.sample(said, 2), strict=False):
                    insert_reply(db, message, side, turn | {"checkpoint": f"{systems[side]}@0"}, now())  # type: ignore[arg-type]
                if not two_chats:
                    label("preference", message, None, random.choice(("a", "b", "tie")))
            label("rating", message, sides[0], random.randint(1, 5))
            label("rating", None, "a" if two_chats else None, random.randint(1, 5))
            label("preference", None, None, random.choice(("a", "b", "tie")))


def pages(bench: Bench) -> Iterator[Figure]:
    """Each page from the database to its HTML, beside ten times what it takes on a tenth of the data."""
    work: dict[str, Callable[[Store], object]] = {
        "Results page": lambda store: report_html(Evidence(store, Scope())),
        "Data page": lambda store: listing(store, {}),
        "Data page, a search": lambda store: listing(
            store, {"text": "Thank", "source": HUMAN, "having": "vote"}
        ),
    }
    turns = bench.scaled(TURNS)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        small, large = Store(Path(folder, "small.db")), Store(Path(folder, "large.db"))
        fill(small, turns // 10, bench.seed)
        fill(large, turns, bench.seed)
        for name, draw in work.items():
            tenth, whole = (1000 * cpu_seconds(partial(draw, store), 2) for store in (small, large))
            note = f"{turns:,} turns and {turns // 2:,} votes"
            yield Figure(name, whole, "ms", "ten times a tenth", 10 * tenth, must=1, note=note)

"""The report as tables: in figures for CSV and JSON, and in words for a page, a terminal or a paper."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from tabulate import tabulate

from luster.results.report import Report
from luster.study.statistics.agreement import Agreement
from luster.study.statistics.bias import Bias
from luster.study.statistics.clustered import Mean
from luster.study.statistics.leaderboard import MOST_MORE_VOTES, Gap, Standing

Figures = list[dict[str, Any]]


@dataclass(frozen=True)
class Table:
    title: str
    figures: Figures
    header: Sequence[str]
    cells: Sequence[Sequence[str]]

    @cached_property
    def numeric(self) -> set[int]:
        """The columns to set flush right."""
        columns = enumerate(zip(*self.cells, strict=True))
        return {
            at
            for at, column in columns
            if at and all(re.match(r"[+-]?\d[^a-z]|\d?$", cell) for cell in column)
        }

    def laid_out(self, style: str) -> str:
        """In one of tabulate's styles, without the columns that are empty."""
        kept = [place for place in range(len(self.header)) if any(row[place] for row in self.cells)]
        header, *rows = ([row[place] for place in kept] for row in (self.header, *self.cells))
        sides = ["right" if place in self.numeric else "left" for place in kept]
        return tabulate(rows, header, style, disable_numparse=True, colalign=sides)


def leaderboard(report: Report) -> Table:
    def flagged(standing: Standing) -> list[str]:
        return [flag for system, flag in report.flags if system == standing.system]

    def cells(each: Standing) -> list[str]:
        rating = "" if each.rating is None else f"{each.rating:.0f}"
        note = " ".join([each.note, *flagged(each)]).strip()
        return [each.system, rating, _interval(each.low, each.high, ".0f"), f"{each.votes:,}", note]

    figures = [each._asdict() | {"flags": " ".join(flagged(each))} for each in report.standings]
    header = ["System", "Rating", "95% interval", "Votes", "Note"]
    return Table("Leaderboard", figures, header, list(map(cells, report.standings)))


def gaps(report: Report, shown: Sequence[Gap] | None = None) -> Table:
    def cells(gap: Gap) -> list[str]:
        if gap.more_votes is None:
            more = f"Over {MOST_MORE_VOTES:,}"
        else:
            more = f"About {gap.more_votes:,}" if gap.more_votes else "None: they are separated"
        return [gap.above, gap.below, f"{gap.difference:.0f}", _interval(gap.low, gap.high, ".0f"), more]

    header = ["System", "Against", "Gap", "95% interval", "More votes to separate them"]
    return _table("Gaps between systems", report.gaps if shown is None else shown, header, cells)


def wins(report: Report) -> Table:
    shares = report.wins
    rows = zip(shares.index, shares.to_numpy().tolist(), strict=True)
    cells = [[system, *("" if pd.isna(share) else f"{share:.0%}" for share in row)] for system, row in rows]
    figures = report.pairs.reset_index().to_dict("records")
    return Table("Win matrix", figures, ["System", *shares.columns], cells)


def outcomes(report: Report) -> Table:
    def cell(measure: str, mean: Mean | None) -> str:
        if not mean:
            return ""
        form = ".2f" if measure.endswith(")") else ".0%"
        interval = _interval(mean.low, mean.high, form) or "too few for an interval"
        return f"{mean.value:{form}} ({interval}; n = {mean.size:,})"

    measures = report.outcomes
    ranks = {standing.system: rank for rank, standing in enumerate(report.standings)}
    systems = sorted(
        {name for means in measures.values() for name in means}, key=lambda s: (ranks.get(s, len(ranks)), s)
    )
    figures = [
        {"system": system, "measure": measure, **means[system]._asdict()}
        for system in systems
        for measure, means in measures.items()
        if system in means
    ]
    cells = [
        [system, *(cell(name, means.get(system)) for name, means in measures.items())] for system in systems
    ]
    return Table("Satisfaction and success", figures, ["System", *measures], cells)


def agreement(report: Report) -> Table:
    def cells(each: Agreement) -> list[str]:
        return [each.labels, each.level, each.note or f"{each.alpha:.2f}", f"{each.items:,}"]

    return _table("Agreement between raters", report.agreements, ["Labels", "Level", "Alpha", "Items"], cells)


def bias(report: Report) -> Table:
    def cells(each: Bias) -> list[str]:
        share = each.note or f"{each.share:.1%}"
        return [each.favoured, share, _interval(each.low, each.high, ".1%"), f"{each.votes:,}"]

    return _table(
        "Side and length bias", report.biases, ["Favoured", "Takes", "95% interval", "Votes"], cells
    )


def emotion(report: Report) -> Table:
    figures = report.emotions.to_dict("records")
    cells = [
        [system, str(turn), f"{messages:,}", f"{sentiment:+.2f}", *(f"{share:.0%}" for share in shares)]
        for system, turn, messages, sentiment, *shares in (row.values() for row in figures)
    ]
    return Table("Emotion over a dialogue", figures, [name.capitalize() for name in report.emotions], cells)


def feelings(report: Report) -> Table:
    counts = report.feelings.reset_index()
    figures = counts.to_dict("records")
    cells = [list(map(str, row.values())) for row in figures]
    return Table("How raters said they felt", figures, [name.capitalize() for name in counts], cells)


TABLES: dict[str, Callable[[Report], Table]] = {
    table.__name__: table for table in (leaderboard, gaps, wins, outcomes, agreement, bias, emotion, feelings)
}


def filled_tables(report: Report) -> dict[str, Table]:
    return {name: table for name, make in TABLES.items() if (table := make(report)).figures}


def _table(title: str, rows: Iterable[Any], header: list[str], cells: Callable[[Any], list[str]]) -> Table:
    return Table(title, [row._asdict() for row in rows], header, [cells(row) for row in rows])


def _interval(low: float | None, high: float | None, form: str) -> str:
    return "" if low is None else f"{low:{form}} to {high:{form}}"

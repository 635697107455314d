"""Agreement between raters who labelled the same things."""

from typing import Literal, NamedTuple

import evalica
import pandas as pd

FEWEST_ITEMS = 5
Level = Literal["nominal", "ordinal"]


class Agreement(NamedTuple):
    labels: str
    level: Level
    alpha: float | None  # Krippendorff's
    items: int  # that two or more raters labelled
    note: str = ""  # why there is no figure


def agreement(name: str, labels: pd.DataFrame, level: Level) -> Agreement:
    """From the columns `item` and `value`, with one row for each rater of an item."""
    shared = labels[labels.duplicated("item", keep=False)]
    items = shared["item"].nunique()
    if items < FEWEST_ITEMS:
        note = f"Too few items have two or more raters: {items} of the {FEWEST_ITEMS} needed."
        return Agreement(name, level, None, items, note)
    if shared["value"].nunique() == 1:
        return Agreement(name, level, None, items, "Every label is the same, so alpha is undefined.")
    # Alpha ignores who gave which value, so a row for each place in an item does for one for each rater.
    shared = shared.assign(
        place=shared.groupby("item").cumcount(), code=pd.factorize(shared["value"], sort=True)[0]
    )
    matrix = shared.pivot(index="place", columns="item", values="code")
    return Agreement(name, level, float(evalica.alpha(matrix, level).alpha), items)

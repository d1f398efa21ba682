"""Telling what a table's columns hold from their names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from marsdem.errors import MarsDEMError

#: Words that may stand beside "lon" or "diameter" and leave it the feature's own, as in LON_CIRC_IMG.
NEUTRAL_WORDS = {
    *("center", "centre", "centroid", "crater", "rim", "coord"),
    *("circle", "circ", "image", "img"),
    *("deg", "degree", "degrees", "dd", "in", "m", "km", "0", "180", "360"),
    *("e", "east", "w", "west", "n", "north", "s", "south", "positive"),
    *("ocentric", "planetocentric", "ographic", "planetographic", "areocentric", "areographic"),
}
#: With one of these, a column describes a value and does not hold it.
ERROR_WORDS = {"err", "error", "sd", "std", "sigma", "unc", "uncertainty", "min", "max", "offset", "px", "ratio"}
#: Where WLON or lonwest is two words.
GLUED_DIRECTION = re.compile(
    r"(?:(?<=^w)|(?<=^west)|(?<=^east))(?=lon(?:g|gitude)?$)|(?<=^e)(?=lon$)|(?:(?<=^lon)|(?<=^long))(?=w$|west$|east$)"
)


def words_of(name: str) -> list[str]:
    """``CenterLon (°E)`` has the words center, lon and e."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [part for word in words for part in GLUED_DIRECTION.split(word)]


def columns_of(names: Sequence[str], keywords: set[str]) -> list[str]:
    """The names that best fit a quantity, which ``keywords`` spell. More than one leaves a doubt."""
    plain = []
    suffixed = []
    for name in names:
        words = words_of(name)
        others = set(words) - keywords
        if len(others) == len(set(words)):
            continue
        if others <= NEUTRAL_WORDS:
            plain.append(name)
        elif words[0] in keywords and " " not in name.strip() and not others & ERROR_WORDS:
            suffixed.append(name)
    bare = [name for name in plain if len(words_of(name)) == 1]
    return bare or plain or suffixed


def chosen_column(names: Sequence[str], chosen: str) -> list[str]:
    """The name that a user typed, or else those that differ from it only in case, as d and D do."""
    exact = [name for name in names if name.strip() == chosen.strip()]
    return exact[:1] or [name for name in names if name.strip().lower() == chosen.strip().lower()]


def only_column(matches: Sequence[str], names: Sequence[str], problem: str) -> str:
    """The one match, or else a refusal that lists the choices after ``problem``."""
    if len(matches) != 1:
        raise MarsDEMError(f"{problem} one of {', '.join(matches or names) or 'a new field'}.")
    return matches[0]

"""Which way a table's degrees count, from its column names and its comments."""

from __future__ import annotations

import re
from dataclasses import dataclass

from marsdem.analysis.tables.columns import words_of
from marsdem.errors import MarsDEMError

#: These patterns match lower-case words with one space between them, as ``_phrase`` gives them.
LONGITUDE = r"(?:lon|long|lng|longitude)s?"
LATITUDE = r"(?:lat|latitude)s?"
#: What may stand between a coordinate and its convention, as in "longitudes are in degrees west".
LINKS = (
    r"(?: (?:direction|dir|type|system|convention|values?|are|is|in|as|given|measured|counted|counts?"
    r"|increases?|increasing|degrees?|deg|to|towards?|the|\d+))*"
)
#: With one of these, a clause may name the convention that the table does not use.
DENIAL = re.compile(r"\b(?:not|no|from|originally|was|were|negative)\b")


@dataclass(frozen=True)
class Convention:
    """One way to count an angle.

    Attributes:
        name: As a note gives it.
        ending: What a column's name may end in to state it.
        in_name: A pattern for the words that state it in a column's name.
        in_comment: The same for a comment, where "west" may also say where a site lies.
    """

    name: str
    ending: str
    in_name: str
    in_comment: str


def _direction(coordinate: str, name: str) -> Convention:
    word = rf"(?:{name}(?:wards?)?|{name[0]})"
    phrases = (
        rf"positive{LINKS} {word}",
        rf"{word}(?: {coordinate})?{LINKS} positive",
        rf"{coordinate}{LINKS} {word}(?! of| \d+(?! to| 360))",  # "longitude west = 43" is a map's edge.
        rf"{name} {coordinate}(?! \d+(?! to| 360))",
    )
    return Convention(name, name[0].upper(), word, "|".join(phrases))


EAST = _direction(LONGITUDE, "east")
WEST = _direction(LONGITUDE, "west")
NORTH = _direction(LATITUDE, "north")
SOUTH = _direction(LATITUDE, "south")
PLANETOCENTRIC = Convention("planetocentric", "ocentric", r"\w*centric|pc|oc", r"(?:planeto|areo|geo|o)?centric")
PLANETOGRAPHIC = Convention(
    "planetographic",
    "ographic",
    r"\w*graphic|\w*detic|pg|og",
    rf"(?:planeto|areo|o)graphic|(?:planeto|areo|geo)detic {LATITUDE}|{LATITUDE}{LINKS} (?:\w*detic|(?:geo)?graphic)",
)


def stated_convention(file_name: str, column: str, comments: str, usual: Convention, other: Convention) -> Convention:
    """Which of two conventions a column follows. Its name outranks the comments, and ``usual`` needs no stating."""
    named = [each for each in (usual, other) if _has(each.in_name, _phrase(column))]
    if len(named) == 2:  # As in "Lon (E/W)" or "Lon (+W, -E)".
        return other if _has(rf"positive (?:{other.in_name})", _phrase(column)) else usual
    if named:
        return named[0]
    clauses = [_phrase(clause) for clause in re.split(r"[\n,;]|\.\s", comments)]
    # "Negative longitudes are west" says that they count east.
    clauses = [clause for clause in clauses if not _has("negative", clause) or _has("positive", clause)]
    for_other = [clause for clause in clauses if _has(other.in_comment, clause)]
    if not for_other:
        return usual
    if any(map(DENIAL.search, for_other)) or any(_has(usual.in_comment, clause) for clause in clauses):
        raise MarsDEMError(
            f"{file_name} leaves doubt whether {column} is {usual.name} or {other.name}: rename that column "
            f"{column}_{usual.ending} or {column}_{other.ending}."
        )
    return other


def _phrase(text: str) -> str:
    """``LongitudeDirection = +West`` becomes ``longitude direction positive west``."""
    return " ".join(words_of(re.sub(r"\+(?=\s*[A-Za-z])", " positive ", text)))


def _has(pattern: str, phrase: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", phrase))

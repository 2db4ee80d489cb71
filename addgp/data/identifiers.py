"""Numbers that only name or count the rows. In a sorted table they would explain everything."""

import re

import numpy as np

from addgp.data.tables import Label

REASON = "it numbers the rows"
_UNIT = (
    r"(?:row|obs|observation|record|case|sample|serial|entry|subj|subject|pat|patient|participant|respondent|person)"
)
_NUMBER = r"(?:no|nr|num|number|index|idx)"
_IDENTIFIER = re.compile(
    rf"(?:.* )?(?:id|identifier)(?: {_NUMBER})?|id .*|{_UNIT} ?(?:{_NUMBER}|id|names?|code)?|s[lr]? no"
    r"|seqn|mrn|[cefiprsu]id|(?:hh|pt|usubj|user|object|study)id|unnamed \d+"
)
_DOUBTFUL = re.compile(rf"{_NUMBER}|n|key|level 0|")  # NO is also a gas, and an index may be one of prices
_QUANTITY = re.compile(
    r"[a-z] ?\d*|(?:.* )?(?:\w*time\w*|date\w*|years?|yr|jahr|quarter|months?|weeks?|days?|tag|hours?|min(?:ute)?s?"
    r"|sec(?:ond)?s?|period|trend|step|cycles?|epoch|generation|age|dose|depth|distance|position|size|rank)(?: .*)?"
)
FIRST_SERIAL = 10_000  # years, temperatures and wavelengths stay below it


def is_named_as_identifier(label: Label) -> bool:
    return isinstance(label, str) and _IDENTIFIER.fullmatch(_words(label)) is not None


def numbers_rows(label: Label, values: np.ndarray, by_values: bool = False) -> bool:
    """Whether a column's name and values say so. `by_values` also takes any count of the rows that names no quantity.

    That suits a file, whose columns nobody chose.
    """
    if not isinstance(label, str) or values[0] % 1 > 0:
        return False
    name = _words(label)
    named, doubtful = _IDENTIFIER.fullmatch(name), _DOUBTFUL.fullmatch(name)
    if not (named or doubtful or (by_values and (label == "X" or not _QUANTITY.fullmatch(name)))):  # X is R's
        return False
    values = values[np.isfinite(values)]
    if len(values) < 3 or (values % 1).any() or len(np.unique(values)) < (0.9 if named else 1) * len(values):
        return False
    dense = np.ptp(values) < 2 * len(values)
    in_order = (np.diff(values) > 0).all() and (values[0] in (0, 1) or values[0] >= FIRST_SERIAL)
    in_any_order = doubtful and name != "n"  # which a design of experiments may well vary
    return bool(named or (dense and (in_any_order or in_order)))


def identifier_note(label: Label) -> str:
    return f"Column {label!r} is left out because {REASON}. Pass as_is={label!r} to keep it as a predictor."


def _words(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label))).casefold()

"""Which texts are one level, typed in different ways."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from addgp.data.tables import Label, listing, plain

_GENOTYPE = re.compile(r"(?:([a-z]{1,4}\d{0,2}) ?[/|]? ?\1[ ;,_-]{0,2}){1,8}")  # aa, aabb, rht1/rht1
# Fewer than a numeric column's marks: "-", "None" and "Na" can all be levels.
_MISSING_LEVELS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"})
_INITIALS = ({"f", "m"}, {"n", "y"}, {"f", "t"})  # other single letters are symbols, as alleles are


def tidy(cell: Any) -> str:
    """The cell's text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\0\ufeff\u200b]", "", str(plain(cell)))).split())


def level(cell: Any) -> str | None:
    """A file's cell as a level, spelled as Python spells it: TRUE is "True", and 7.0 is "7". None is missing."""
    text = tidy(cell)
    if text in _MISSING_LEVELS:
        return None
    if text.casefold() in ("true", "false"):
        return text.capitalize()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


class Spellings:
    """A column's levels, of which the first of each word is the standard one."""

    def __init__(self, levels: Iterable[Label]) -> None:
        self._alike: dict[str, list[str]] = defaultdict(list)
        for name in levels:
            if isinstance(name, str):
                self._alike[tidy(name).casefold()].append(name)
        self._are_initials = {word for word in self._alike if len(word) == 1} in _INITIALS

    def standard(self, name: Label) -> Label:
        """The level that this one is a spelling of, or itself."""
        text = tidy(name)
        alike = self._alike.get(text.casefold(), []) if isinstance(name, str) else []
        if alike and not self._case_matters({text, *map(tidy, alike)}):
            return alike[0]
        return next((known for known in alike if tidy(known) == text), name)

    def _case_matters(self, texts: set[str]) -> bool:
        """People type a word in capitals, in lower case, with a capital, or in the one way that is right, as NaCl."""
        word = min(texts).casefold()
        others = {text for text in texts if text not in (text.lower(), text.upper(), text.title(), text.capitalize())}
        if len(word) == 1:
            return not self._are_initials
        return bool(_GENOTYPE.fullmatch(word)) or len(others) > (len(word) > 3)  # mM and mPa are not MM and MPa


def respellings(counts: Mapping[Label, int]) -> dict[Label, Label]:
    """For each level that has a commoner spelling, that one."""
    spellings = Spellings(name for name, _ in Counter(counts).most_common())
    return {name: standard for name in counts if (standard := spellings.standard(name)) != name}


def merging_note(label: Label, respelled: Mapping[Label, Label]) -> str:
    standard = next(iter(respelled.values()))
    others, words = [name for name in respelled if respelled[name] == standard], len(set(respelled.values()))
    more = f", and likewise for {words - 1:,} more level{'s' * (words > 2)}" if words > 1 else ""
    return (
        f"In column {label!r}, {listing(others, 3)} count{'s' * (len(others) == 1)} as {standard!r}{more}. "
        f"Pass as_is={label!r} to keep the spellings apart."
    )

"""Users' names as Matplotlib text, in any script for which a font is installed."""

import warnings
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager, ft2font, rcParams


class MissingFontWarning(UserWarning):
    """No installed font has some characters of a name."""


def as_written(*texts: str) -> dict[str, Any]:
    """The properties of text that holds names. "$x$" is no mathematics, and other fonts fill the gaps in the usual."""
    families = list(rcParams["font.family"])
    missing = {ord(character) for text in texts for character in text if not character.isascii()}
    for family in families if missing else ():
        missing -= _characters(str(font_manager.findfont(font_manager.FontProperties(family=[family]))))
    while missing:
        family, file = max(_installed().items(), key=lambda font: len(missing & _characters(font[1])))
        if missing.isdisjoint(_characters(file)):
            warnings.warn(
                "No installed font has all the characters of some names, so the figure shows boxes. Install one, such "
                "as Noto Sans CJK for Chinese, Japanese and Korean, and restart Python.",
                MissingFontWarning,
                stacklevel=1,
            )
            break
        families.append(family)
        missing -= _characters(file)
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@cache
def _installed() -> dict[str, str]:
    """A file of each family, the plain sans-serif ones first."""
    manager = font_manager.fontManager
    # Matplotlib lists the fonts when it is first used, and does not notice those installed since.
    for file in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}):
        with suppress(OSError, RuntimeError):  # as Matplotlib does, for bitmap fonts
            manager.addfont(file)
    files: dict[str, str] = {}
    for font in sorted(manager.ttflist, key=lambda f: (f.weight != 400, "Sans" not in f.name, len(f.name), f.fname)):
        if not font.name.startswith("Last Resort"):  # which has a box for every character
            files.setdefault(font.name, font.fname)
    return files


@cache
def _characters(file: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):  # the list may also hold a font that has since been removed
        return frozenset(ft2font.FT2Font(file).get_charmap())
    return frozenset()

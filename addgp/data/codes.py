"""Numbers such as 999 and -99 that stand for a missing value."""

import re
from collections.abc import Mapping

import numpy as np

from addgp.data.tables import Label

_NINES = [10**digits - 1 for digits in range(2, 11)]
_WHOLE = [code for nines in _NINES for code in (nines, nines - 1, nines - 2, nines // 9 * 8, nines // 9 * 7)]
_FRACTIONS = [float(f"{nines}.{'9' * places}") for nines in _NINES[:4] for places in (1, 2, 3)]
_POSITIVE = np.array([*_WHOLE, *_FRACTIONS, *np.array(_FRACTIONS, dtype=np.float32)], dtype=np.float64)
CODES = frozenset([*_POSITIVE, *-_POSITIVE, -1, -7, -8, -9, -100, -200, -1000, -32767, -32768])
STEPS = 5  # a code lies beyond the measured values by this many of the steps between them
MANY_VALUES = 20  # among so many, a heap of equal ones is evidence too
_SYMBOL = re.compile("[A-Z]{2}")
_NO_VALUE = (
    r"missing|unknown|n/?a|iap|inapplicable|no (?:answer|response|data)|not (?:applicable|asked|available|stated)"
)
_NO_ANSWER = (
    rf"\b(?:{_NO_VALUE}|refus\w+|declined|dk|do.?n.t know|skip(?:ped)?|not (?:answ|ascert|known|re[cp]or)\w*)\b"
)


def unanswered_codes(labels: Mapping[str | None, str]) -> list[str]:
    """The codes whose value labels say that they are missing. Beside DE and FR, DK and NA are countries."""
    found = [code for code, label in labels.items() if code and _is_unanswered(code, label)]
    others = [label for code, label in labels.items() if code not in found]
    are_symbols = sum(map(bool, map(_SYMBOL.fullmatch, others))) > len(others) / 2
    return [code for code in found if code[0] == "-" or not (are_symbols and _SYMBOL.fullmatch(labels[code]))]


def _is_unanswered(code: str, label: str) -> bool:
    """A label such as "Refused" is an outcome like any other under the code 2, and no answer under 9 or -1.

    In a long list of codes the label must say nothing else, as "Fever of unknown origin" does, and more than "DK".
    """
    if re.fullmatch(r"-\d+|[7-9]|(?:9+[4-9]|8+[7-9]|([5-7])\1+)(?:\.\d+)?", code):
        return re.search(_NO_ANSWER, label, re.IGNORECASE) is not None
    if re.fullmatch(r"\d{2,}(?:\.\d+)?", code) and label.casefold() != "dk":
        return re.fullmatch(rf"(?:[\W\d]|\bor\b)*(?:{_NO_ANSWER}(?:\W|\bor\b)*)+", label, re.IGNORECASE) is not None
    return re.fullmatch(_NO_VALUE, label, re.IGNORECASE) is not None


def may_hold_codes(values: np.ndarray) -> np.ndarray:
    """Which columns have an end that is spelled like a code."""
    return np.isin(np.fmin.reduce(values), list(CODES)) | np.isin(np.fmax.reduce(values), list(CODES))


def missing_codes(values: np.ndarray) -> tuple[float, ...]:
    """The values at a column's ends that are spelled like codes and stand apart from all the others."""
    found, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    # Either end is judged without the other's suspects, so that -99 does not hide 999.
    low, high = _suspects(found), _suspects(found[::-1])
    if high and _are_prices(found[low : len(found) - high]):
        high = 0
    below = _apart(-found[: len(found) - high][::-1], counts[: len(found) - high][::-1], low)
    above = _apart(found[low:], counts[low:], high)
    return (*found[:below].tolist(), *found[len(found) - above :].tolist())


def codes_note(label: Label, codes: tuple[float, ...], values: np.ndarray) -> str:
    coded = np.isin(values, codes)
    return (
        f"In column {label!r}, {' and '.join(f'{code:.10g}' for code in np.round(codes, 3))} "
        f"({coded.sum():,} row{'s' * int(coded.sum() > 1)}) count{'s' * (len(codes) == 1)} as missing: the other "
        f"values lie from {np.nanmin(values[~coded]):g} to {np.nanmax(values[~coded]):g}. "
        f"Pass as_is={label!r} to keep every number."
    )


def _suspects(ordered: np.ndarray) -> int:
    return next((k for k, value in enumerate(ordered) if value not in CODES), len(ordered))


def _are_prices(values: np.ndarray) -> bool:
    """Beside 199 and 299, or 9.99 and 19.99, one more number that ends in nines is no sign of a code."""
    return sum(f"{value:.7g}".endswith("9") for value in values[-MANY_VALUES:]) > min(len(values), MANY_VALUES) / 2


def _apart(ordered: np.ndarray, counts: np.ndarray, suspects: int) -> int:
    """How many of the largest values are codes. There may be several, as with 777 and 999."""
    for k in range(min(suspects, len(ordered) - 2), 0, -1):
        rest, nearest, rows = ordered[:-k], ordered[-k], counts[-k:].max()
        gap, steps = nearest - rest[-1], np.diff(rest)
        heaped = len(rest) >= MANY_VALUES and abs(nearest) > 9
        repeats = max(rows - 1, 1) if heaped else 1
        far = gap > np.ptp(rest) * (0.5 if rows > 1 else 3) and gap * repeats > STEPS * steps.max()
        distinct = heaped or (gap > STEPS * np.median(steps) and (rows > 1 or nearest > 9))
        wrong_sign = rest[-1] <= 0 < nearest and distinct
        if far or wrong_sign:
            return k
    return 0

"""Names and numbers as text."""


def printable(value: object) -> str:
    """A label or level without the control characters that would break a line or command a terminal."""
    text = "(missing)" if value is None else str(value)
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def number(value: float | None) -> str:
    """Three significant digits, or all the whole ones of an everyday number. None is one that overflowed."""
    if value is None:
        return "inf"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"

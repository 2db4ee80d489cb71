"""Which of two labels is the event."""

import re
from dataclasses import replace

from addgp.data.response import Response
from addgp.data.tables import Label, plain

_NON_EVENT = re.compile(
    r"absent|alive|benign|censored|clean|controls?|ctrl|false|genuine|ham|healthy|legit(imate)?|living|n|neg(ative)?|no"
    r"|none|normal|ok|(re)?paid|retained|stayed|surviv(ed|or)|well|(no|not|non|never|without)[ _-].+|.+[ _-]free"
)


def with_event(response: Response, event: Label) -> Response:
    """The event goes second. Unless it is given, that is the label that sorts last."""
    assert response.classes is not None
    first, second = response.classes
    if event is None:
        if _denies(second, first) and not _denies(first, second):
            raise ValueError(
                f"{response.subject} has the labels {first!r} and {second!r}, and sorted order would make {second!r} "
                f"the event. Say whose probability is wanted: event={first!r} or event={second!r}."
            )
        return response
    chosen = response.classes[class_code(response, event, "event")]
    return response if chosen == second else replace(response, classes=(second, first))


def class_code(response: Response, label: Label, keyword: str) -> int:
    """By text as well, because a command gives "1" for the label 1."""
    classes = response.classes or ()
    for code, known in enumerate(classes):
        if known == plain(label) or str(known) == str(label):
            return code
    raise ValueError(f"{keyword} must be one of the labels {', '.join(map(repr, response.labels))}; got {label!r}.")


def _denies(label: Label, other: Label) -> bool:
    text, rival = str(label).strip().casefold(), str(other).strip().casefold()
    return bool(_NON_EVENT.fullmatch(text)) or text in {prefix + rival for prefix in ("un", "non", "no", "not")}

"""Results go to stdout, and everything else to stderr."""

import json
import re
import shlex
import sys
from typing import Any

_KEYWORD = re.compile(
    r"\b(likelihood|always|linear_only|groups|warmup|draws|chains|checkpoint|device)=(?:['\"]?(\w+)['\"]?)?"
)
_AS_IS = re.compile(r"""as_is=(['"])(.*)\1""")
_OTHER_WORDS = {
    "offset=log(exposure)": "--exposure",
    "pd.Categorical(y, levels, ordered=True)": "--order",
    "event=": "--event ",
    "n_jobs": "--jobs",
    "survey_weights": "--survey-weights",
    "The response y (": "The target (",
}


def say(message: str) -> None:
    print(message, file=sys.stderr)


def show(text: str, content: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(content, indent=2) if as_json else text)


def in_flags(message: str) -> str:
    """A message of the library, with its keywords spelled as flags."""
    for keyword, flag in _OTHER_WORDS.items():
        message = message.replace(keyword, flag)
    message = _AS_IS.sub(lambda found: f"--as-is {shlex.quote(found[2])}", message)
    return _KEYWORD.sub(lambda found: f"--{found[1].replace('_', '-')} {found[2] or ''}".rstrip(), message)

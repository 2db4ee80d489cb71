"""Methods that an object hands on to one of its parts."""

from collections.abc import Callable
from functools import wraps
from operator import attrgetter
from typing import Any, Concatenate


def delegate[**Arguments, Result](
    part: str, method: Callable[Concatenate[Any, Arguments], Result]
) -> Callable[Concatenate[Any, Arguments], Result]:
    """A method, with the signature and docstring of `method`, that calls it on the attribute `part`.

    If `method` belongs to a class, a part's own version of it is called.
    """

    @wraps(method)
    def forwarded(self: Any, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        target = attrgetter(part)(self)
        own = getattr(type(target), method.__name__) if "." in method.__qualname__ else method
        return own(target, *arguments, **keywords)

    return forwarded

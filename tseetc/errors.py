"""The errors that users are meant to read. The command line prints them and exits with status 2."""

import math
from numbers import Integral, Real


class InputError(ValueError):
    """A file, an option or an argument is wrong. The message names the place, the value and the way out.

    Examples:
        >>> import tseetc
        >>> tseetc.Model(emission="gamma")
        Traceback (most recent call last):
        tseetc.errors.InputError: Unknown emission 'gamma'. Choose from ...
    """


class LimitError(InputError):
    """The input is sound, but past a stated limit.

    Examples:
        >>> import tseetc
        >>> tseetc.Model(rewards=range(500))
        Traceback (most recent call last):
        tseetc.errors.LimitError: There are 500 reward values; the limit is 100. ...
    """


def require_count(name: str, value: object, least: int = 1, most: int | None = None) -> None:
    """Refuse a setting that is not a whole number from ``least`` to ``most``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise LimitError(f"{name} is {value:,}; the limit is {most:,}.")


def require_number(
    name: str, value: object, least: float = 0, most: float = math.inf, strict: bool = False
) -> None:
    """Refuse a setting that is not a finite number in a range. ``strict`` excludes both ends."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and (least < number < most if strict else least <= number <= most)):
        lower, upper = ("above", "below") if strict else ("at least", "at most")
        bounds = f"{lower} {least:g}" + (f" and {upper} {most:g}" if most < math.inf else "")
        raise InputError(f"{name} must be a number that is {bounds}, not {value!r}.")

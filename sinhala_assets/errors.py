"""Failures that a user can act on."""

import errno
from collections import Counter
from collections.abc import Iterable

AGAIN = "Download or convert the file again"
_PLAIN_WORDS = {
    "a valid integer": "a whole number",
    "a valid number": "a number",
    "a valid string": "text in quotes",
    "a valid boolean": "true or false, without quotes",
    "a valid list": "a list of paths in quotes",
}


class UserError(Exception):
    """A bad input or a failed check. It always has a subject (usually a file), a cause and a remedy."""

    def __init__(self, subject: object, cause: str, remedy: str) -> None:
        super().__init__(str(subject), cause, remedy)
        self.subject = str(subject)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return encodable(f"{self.subject}: {self.cause}. {self.remedy}.")


class CircumstanceError(UserError):
    """The inputs may be fine: the network, the disk or the installation is at fault."""


class UnreachableError(CircumstanceError):
    """The Hub gave no answer at all."""


class DamagedError(UserError):
    """A file is not what its writer wrote, so another copy may be sound."""

    def on_the_hub(self, subject: object) -> UserError:
        """Returns the same error for the Hub's own copy, which no download can fix."""
        remedy = "The Hub's own copy is at fault: choose an earlier revision, or wait for upstream's fix"
        return UserError(subject, self.cause, remedy)


def from_os_error(error: OSError, subject: object = None) -> UserError:
    """Gives an error of the system a remedy."""
    subject = subject or error.filename or "input or output"
    cause = error.strerror or str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return CircumstanceError(subject, cause, "Free some disk space, then try again")
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return CircumstanceError(subject, cause, "Check its permissions, or choose another place")
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG):
        return UserError(subject, cause, "Check the path")
    return CircumstanceError(subject, cause, "Check the path and the disk")


def explained(error: UserError | OSError) -> UserError:
    """Returns either kind of error as a UserError."""
    return error if isinstance(error, UserError) else from_os_error(error)


def encodable(text: str) -> str:
    """Escapes the bytes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def expectation(message: str) -> str:
    """Extracts what a message of pydantic asks for, such as "a whole number"."""
    wanted = message.removeprefix("Input should be ").removeprefix("Value error, ")
    return _PLAIN_WORDS.get(wanted, wanted)


def printable(text: str, limit: int = 300) -> str:
    """Shortens and escapes text from a file, so that it is safe on one line of a terminal."""
    shown = text[:limit]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() or c == "\u200d" else ascii(c)[1:-1] for c in shown)
    return shown + ("..." if len(text) > limit else "")


def first_few(items: list[str], limit: int = 5) -> str:
    """Lists the first few items, and counts the rest."""
    rest = len(items) - limit
    return ", ".join(map(printable, items[:limit])) + (f" and {rest} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, as in "1 clip" and "2,000 clips"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Gives each path the shortest ending that tells it from the others."""
    left = {path: path.split("/") for path in paths}
    names = dict.fromkeys(left, "")
    count = 1
    while left:
        endings = {path: "/".join(parts[-count:]) for path, parts in left.items()}
        uses = Counter(endings.values())
        count += 1
        names |= endings
        left = {path: parts for path, parts in left.items() if uses[endings[path]] > 1}
    return names


def as_time(hours: float) -> str:
    """Writes a length of speech in hours, minutes or seconds."""
    if hours >= 1.5:
        return f"{hours:,.0f} hours" if hours >= 100 else f"{hours:.3g} hours"
    return f"{60 * hours:.3g} minutes" if hours >= 0.025 else f"{3600 * hours:.2g} seconds"

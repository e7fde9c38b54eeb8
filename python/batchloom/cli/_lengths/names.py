"""What the name of a column or a file says of its numbers."""

import re
from collections.abc import Sequence

from batchloom._util.terminal import listed

# Taken without being asked for, the likeliest first.
_COUNTS = ("length", "lengths", "len", "numframes", "nframes", "frames", "numtokens", "ntokens")
_TOKENS = ("tokens", "inputids", "tokenids")
_DURATIONS = ("duration", "durations", "dur", "seconds")
_LAST_WORDS = {*_COUNTS, *_DURATIONS, "shape", "tokens", "samples", "ms", "secs", "milliseconds"}
_UNIT_WORDS = {
    **dict.fromkeys(["frames", "nframes", "numframes", "tokens", "ntokens", "samples"], "frames"),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "seconds"),
    **dict.fromkeys(["ms", "msec", "msecs", "millis", "milliseconds"], "milliseconds"),
    **dict.fromkeys(["us", "µs", "usec", "microseconds"], "microseconds"),
    **dict.fromkeys(["ns", "nanoseconds"], "nanoseconds"),
    **dict.fromkeys(["mins", "minutes"], "minutes"),
    **dict.fromkeys(["h", "hr", "hrs", "hours"], "hours"),
}
_IDS = {"id", "idx", "index", "key", "row", "no", "nr", "unnamed"}
_LABELS = {"label", "labels", "class", "target", "y", "category", "score", "rating", "sentiment"}
_ABOUT_THE_RECORDING = {"speaker", "spk", "age", "gender", "votes", "year", "rate", "sr", "fold"}
_ABOUT_THE_RECORDING |= {"filesize", "bytes"}


def words_of(name: str) -> list[str]:
    """The words in a name such as `numFrames`, `duration[ms]` or `utt2dur`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def unit_of(name: str) -> str | None:
    """The unit that a name states."""
    words = words_of(name)
    if words[-1:] == ["min"] and is_duration(name):  # elsewhere, a minimum
        return "minutes"
    stated = [_UNIT_WORDS[word] for word in words if word in _UNIT_WORDS]
    return stated[-1] if stated and (len(words) > 1 or len(words[0]) > 1) else None


def is_duration(name: str) -> bool:
    return not {*_DURATIONS, "time"}.isdisjoint(words_of(name))


def is_shape(name: str) -> bool:
    return "shape" in words_of(name)


def is_tokens(name: str) -> bool:
    return _plain(name) in _TOKENS


def is_id(name: str) -> bool:
    return not _IDS.isdisjoint(words_of(name))


def is_no_length(name: str) -> bool:
    return not (_IDS | _LABELS | _ABOUT_THE_RECORDING).isdisjoint(words_of(name))


def speaks_of_lengths(name: str) -> bool:
    return not {*_LAST_WORDS, "lens", "size", "sizes"}.isdisjoint(words_of(name))


def named(names: Sequence[str], column: str) -> str:
    """The column that `--column` names: exactly, by its number, or but for case and marks."""
    if column.isdecimal() and len(column) < 10 and 1 <= int(column) <= len(names):
        return names[int(column) - 1]
    found = column if column in names else _only(names, _plain(column))
    if found is None:
        raise ask_for_column(names, f"it has no column {column!r:.60}")
    return found


def likeliest(names: Sequence[str]) -> str | None:
    for wanted in (*_COUNTS, *_TOKENS, *_DURATIONS):
        if found := _only(names, wanted):
            return found
    if len(ending := list(filter(_ends_like_a_length, names))) > 1:
        raise ask_for_column(names, f"{listed(ending)} may each be the lengths")
    return ending[0] if ending else None


def span_in(names: Sequence[str]) -> list[str]:
    """A start and an end, or else nothing."""
    starts, ends = (
        [name for name in names if not wanted.isdisjoint(words_of(name))]
        for wanted in ({"start", "begin", "onset"}, {"end", "stop"})
    )
    return starts + ends if len(starts) == len(ends) == 1 else []


def ask_for_column(names: Sequence[str], doubt: str) -> ValueError:
    return ValueError(f"{doubt}; pass --column with one of {listed(names)}, or its number from 1")


def _plain(name: str) -> str:
    """Without case, punctuation or a unit in brackets."""
    return re.sub(r"[(\[][^\W\d]+[)\]]|[\W_]", "", name.lower())


def _only(names: Sequence[str], wanted: str) -> str | None:
    found = [name for name in names if _plain(name) == wanted]
    if len(found) > 1:
        raise ask_for_column(names, f"two columns are called {found[0]!r:.60}")
    return found[0] if found else None


def _ends_like_a_length(name: str) -> bool:
    """As `audio_len` and `duration_ms` do, but not `start_ms`."""
    words = words_of(name)
    if not {"start", "begin", "onset", "end", "stop", "offset", "max", "min"}.isdisjoint(
        words[:-1]
    ):
        return False
    last = words[-2:] if unit_of(name) else words[-1:]
    return not _LAST_WORDS.isdisjoint(last) or (len(words) > 1 and words[0] in _DURATIONS)

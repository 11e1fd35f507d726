"""Turns of phrase that messages share."""

from collections.abc import Iterable


def listed(items: Iterable[object], word: str = "and", most: int = 6) -> str:
    """Return `a, b and c`. Past `most` items, the rest are only counted."""
    texts = [str(item) for item in items]
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1:,} more"]
    return f"{', '.join(texts[:-1])} {word} {texts[-1]}" if len(texts) > 1 else "".join(texts)


def bracketed(items: Iterable[object]) -> str:
    """Return `[a, b]`."""
    return f"[{', '.join(map(str, items))}]"


def counted(number: int, noun: str, plural: str = "") -> str:
    """Return `1 node` or `1,024 nodes`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def byte_size(count: int) -> str:
    """Return `512 B` or `1.50 GiB`."""
    power = min((count.bit_length() - 1) // 10, 6)
    if power < 1 or count >> 100:
        return f"{count:,} B"
    if power < 6 and round(abs(count) / 1024**power, 2) >= 1024:
        power += 1
    return f"{count / 1024**power:,.2f} {'KMGTPE'[power - 1]}iB"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return what to say after a misspelt `name`: the nearest of those `known`, or else all."""
    from difflib import get_close_matches

    names = list(known)
    if close := get_close_matches(name, names, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {listed(names, 'or', most=12)}" if names else "there are none"


def printable(text: str) -> str:
    """Return `text` on one line, with an escape in place of each character that is not visible."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def system_reason(error: OSError) -> str:
    """Return why the system refused, such as `permission denied`."""
    return (error.strerror or str(error)).lower()

"""Users' text on its way to a terminal."""


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor, recolour the screen or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

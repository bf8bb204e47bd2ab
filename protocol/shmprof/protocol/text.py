"""Text that came from a client or a file, on its way to a terminal or a log."""


def printable(text: str) -> str:
    """Spell out what could steer a terminal or start a new line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

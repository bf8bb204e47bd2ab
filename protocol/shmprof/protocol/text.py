"""Makes untrusted text safe for a terminal or a log."""


def printable(text: str) -> str:
    """Escape control characters, which could control a terminal or start a new line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

"""
The files that make a page. A page holds only data, and one script draws it.

The script is joined from its parts, since a page that is opened as a file may not import modules.

A report embeds the data in each page, and `serve` sends the same fields on request. A long file is
drawn in blocks, those in sight first.
"""

import hashlib
import html
import os
import re
from importlib import resources

# Each file that a report writes has this near its start.
MARK = b"Written by shmprof."
SCRIPT, STYLE = "shmprof.js", "shmprof.css"
PAGE_PATTERN = r"source-[0-9a-f]{16}\.html"
POLICY = (
    "default-src 'none'; style-src 'self' file:; script-src 'self' file:; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'"
)

_PARTS = "dom parts syntax change lists rows index marks details overview source live main"
_SHELL = f"""<!DOCTYPE html>
<!-- {MARK.decode()} -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>%s</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="{STYLE}">
<body>
<noscript>This page needs JavaScript. It loads nothing from elsewhere.</noscript>
<script type="application/json" id="data">%s</script>
<script src="{SCRIPT}"></script>
</html>
""".encode()


def page_of(name: str) -> str:
    """By a file's name in its project, so that a link holds from one build to the next."""
    return f"source-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.html"


def is_page(name: str) -> bool:
    return bool(re.fullmatch(PAGE_PATTERN, name))


def page(title: str, data: bytes = b"null") -> bytes:
    """One without data is live, and asks for it."""
    return _SHELL % (html.escape(title).encode(), data.replace(b"<", b"\\u003c"))


def assets() -> dict[str, bytes]:
    own = resources.files(__package__) / "assets"
    script = b"\n".join((own / f"{part}.js").read_bytes() for part in _PARTS.split())
    return {
        SCRIPT: b'// %s\n"use strict";\n\n%s' % (MARK, script),
        STYLE: b"/* %s */\n%s" % (MARK, (own / "page.css").read_bytes()),
    }

"""Colour on a terminal, unless NO_COLOR is set. click.echo takes it out again for a pipe."""

import os

import click


def paint(text: str, colour: str) -> str:
    return click.style(text, fg=colour) if colour and not os.environ.get("NO_COLOR") else text

"""What the live page offers to choose from, and the windows that it records."""

import itertools
import time

from shmprof.control import Collector
from shmprof.languages.table import LANGUAGES, counts_code
from shmprof.mapping.remarks import title_of
from shmprof.protocol.source import Selector
from shmprof.protocol.text import printable
from shmprof.report.html.data import Fields
from shmprof.system.times import moment

_MOST_CHOICES = 500


def list_choices(collector: Collector) -> Fields:
    """Each is a value and its title. A script has a build for each file, so only binaries count."""
    series = sorted(filter(counts_code, collector.snapshot().series), key=lambda one: -one.since)
    names = sorted({one.source.name for one in series})
    labels = sorted({f"{key}={value}" for one in series for key, value in one.source.labels})
    windows = [one for one in reversed(collector.windows()) if one.serves is None]
    builds = {
        one.layout.build[:12]: f"{title_of(one)} {one.layout.build[:8]}, {moment(one.since)}"
        for one in series
        if one.layout.format in LANGUAGES and not LANGUAGES[one.layout.format].is_script
    }
    choices = {
        "name": {name: name for name in names},
        "label": {label: label for label in labels},
        "build": builds,
        "window": {one.name: one.name + " (open)" * (not one.stopped_at) for one in windows},
    }
    return {
        key: [(value, printable(title)) for value, title in own.items()][:_MOST_CHOICES]
        for key, own in choices.items()
    }


def start_recording(collector: Collector, selector: Selector) -> str:
    """Returns the window's name, which replaces no other."""
    taken, first = {one.name for one in collector.windows()}, time.strftime("recorded-%H:%M:%S")
    names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
    name = next(one for one in names if one not in taken)
    collector.start_window(name, selector.name, dict(selector.labels), selector.build)
    return name

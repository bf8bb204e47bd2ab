"""Records have the fields that clients of the wire rely on, in the order of the first release."""

import pytest

from shmprof.protocol.cursors import Cursor
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.processes import Listing, Process
from shmprof.protocol.source import Selector, Source
from shmprof.protocol.status import Status
from shmprof.protocol.windows import Window

SOURCE = Source(7, "web", (("a", "1"), ("b", "2")))
WHO = {"owner": 7, "name": "web", "labels": {"a": "1", "b": "2"}}
LOSS = WHO | {"kind": "damaged", "time": 1.5, "times": 1, "pids": [3], "detail": ""}
PROCESS = WHO | {"pid": 3, "backing": "shm", "attached_at": 1.5, "modules": 1, "counters": 512}
SELECT = {"name": "web", "labels": {}, "pid": None, "build": None, "window": None}
WINDOW = {"name": "w", "select": SELECT, "started_at": 1.5, "stopped_at": None, "size": 9}
CURSOR = {"owner": 7, "name": "c", "place": "p", "pushed_at": 2.5, "pending": 0}
STATUS = {"started_at": 1.5, "is_saving": True, "stored_series": 2, "stored_bytes": 9}
OF_A_TEST = dict.fromkeys(["tag", "run", "serves", "series", "is_alone", "commit"])
OF_A_TEST |= {"edits": [], "file": None, "doubt": None}


@pytest.mark.parametrize(
    ("record", "fields"),
    [
        (
            Listing(
                [Process(SOURCE, 3, "shm", 1.5, 1, 512)],
                [Loss(SOURCE, LossKind.DAMAGED, 1.5, pids=(3,))],
            ),
            {"processes": [PROCESS], "losses": [LOSS]},
        ),
        (
            Window("w", Selector("web"), 1.5, None, 9),
            WINDOW | OF_A_TEST,
        ),
        (Status(1.5, True, 2, 9, [Cursor(7, "c", "p", 2.5, 0)]), STATUS | {"cursors": [CURSOR]}),
    ],
)
def test_a_record_is_written_as_plain_fields_in_order_and_read_back(record, fields):
    assert repr(record.to_fields()) == repr(fields)
    assert type(record).from_fields(Fields.unpack(pack(fields | {"later": 1}))) == record


@pytest.mark.parametrize("fields", [{}, dict.fromkeys(SELECT)])
def test_every_part_of_a_selector_may_be_absent_or_nil(fields):
    assert Selector.from_fields(Fields(fields)) == Selector()


def test_labels_are_read_in_sorted_order():
    assert Source.from_fields(Fields(WHO | {"labels": {"b": "2", "a": "1"}})) == SOURCE


@pytest.mark.parametrize(
    ("kind", "fields", "name", "value"),
    [
        *((Loss, LOSS, name, None) for name in LOSS),
        (Loss, LOSS, "times", -1),
        (Loss, LOSS, "times", True),
        (Loss, LOSS, "time", 1),
        (Loss, LOSS, "time", float("nan")),
        (Loss, LOSS, "pids", ["3"]),
        (Loss, LOSS, "labels", {"a": 1}),
        (Selector, SELECT, "labels", []),
        (Selector, SELECT, "pid", "3"),
        (Window, WINDOW, "select", None),
        (Status, STATUS, "cursors", {}),
    ],
)
def test_a_field_that_is_missing_or_has_the_wrong_type_is_named(kind, fields, name, value):
    with pytest.raises(MalformedError, match=repr(name)):
        kind.from_fields(Fields(fields | {name: value}))

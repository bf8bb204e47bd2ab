import pytest
from hypothesis import given
from hypothesis import strategies as st

from shmprof.protocol import messages
from shmprof.protocol.errors import MalformedError, RefusedError, VersionError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.losses import MAX_PIDS, Loss, combine_losses
from shmprof.protocol.manifest import MAX_WORDS, Manifest
from shmprof.protocol.source import Selector, Source
from shmprof.protocol.text import printable
from tests.support.client import manifest


def test_a_refusal_arrives_as_an_error_with_its_errno():
    with pytest.raises(RefusedError, match=r"too big\. Shrink it\.") as raised:
        messages.parse_reply(messages.refusal(RefusedError(27, "too big", "Shrink it.")))
    assert raised.value.errno == 27


def test_a_newer_protocol_is_refused_by_its_number():
    with pytest.raises(VersionError, match="version 2"):
        messages.parse_role(Fields({"version": 2, "role": "attach"}))


def test_unknown_fields_are_ignored():
    assert Manifest.parse(manifest(later={"field": [1, 2]})).layout.words == 512


@pytest.mark.parametrize(
    "changes",
    [
        {"version": 2},
        {"runs": []},
        {"runs": [[1, 4, "counters"]]},
        {"runs": [[0, 4, "counters"], [2, 4, "counters"]]},
        {"runs": [[0, 4, "other"]]},
        {"runs": [[0, MAX_WORDS + 1, "counters"]]},
        {"runs": [[0, -4, "counters"]]},
        {"runs": [[0, True, "counters"]]},
        {"segments": {"counters": "average"}},
        {"segments": {"counters": "sum", "empty": "sum"}},
        {"segments": {"inherited": "sum"}, "runs": [[0, 4, "inherited"]]},
        {"body": None},
    ],
    ids=str,
)
def test_a_manifest_that_breaks_a_rule_is_malformed(changes):
    with pytest.raises(MalformedError):
        Manifest.parse(manifest(**changes))


@given(st.binary(max_size=40))
def test_any_bytes_give_fields_or_one_kind_of_error(data):
    try:
        fields = Fields.unpack(data)
    except MalformedError:
        return
    assert Fields.unpack(pack(fields.values)).values.keys() == fields.values.keys()


@pytest.mark.parametrize(
    "labels", [b"a=1,b=x=y", b"b=x=y,a=1", b" a = 1 , b=x=y,\r\n", b"a=0,,a=1,b=x=y"]
)
def test_labels_mean_the_same_however_they_are_typed(labels):
    assert Source.from_client(0, b"web", labels).labels == (("a", "1"), ("b", "x=y"))


def test_a_selector_needs_all_its_parts_to_match():
    source = Source(0, "web", (("env", "prod"), ("zone", "a")))
    assert Selector("web", (("env", "prod"),)).matches_source(source)
    assert not Selector("web", (("env", "test"),)).matches_source(source)
    assert not Selector("we").matches_source(source)


def test_losses_of_one_kind_take_the_room_of_one():
    source = Source(0, "web", ())
    (loss,) = combine_losses(Loss(source, "damaged", float(pid), pids=(pid,)) for pid in range(99))
    assert (loss.times, loss.pids) == (99, tuple(range(99 - MAX_PIDS, 99)))


@given(st.text())
def test_printable_text_cannot_steer_a_terminal(text):
    assert printable(text).isprintable()

"""Merging and subtracting what is not a plain sum, on made-up counts."""

from collections import Counter
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shmprof.profile import values
from shmprof.profile.rules import operations
from shmprof.profile.traces import MAX_TRACES, Traces
from shmprof.protocol.manifest import Manifest, Rule

SITES = 3
SCOPES = [values.NUMBER, values.OWN, values.scope_of("0123456789abcdef")]


def words(numbers):
    return np.array(list(numbers), np.uint64)


# A tally counts (site, scope, value).
keys = st.tuples(
    st.integers(0, SITES - 1), st.sampled_from(SCOPES), st.sampled_from([0, 1, 2**32, 2**64 - 1])
)
tallies = st.dictionaries(keys, st.integers(1, 9) | st.integers(1, 2**50), max_size=20).map(Counter)


def table_of(tally):
    return values.make_table(words((*key, count) for key, count in tally.items()).reshape(-1, 4))


def tally_of(table):
    rows = values.check_table(table.flatten(), SITES).tolist()
    tally = Counter({tuple(key): count for *key, count in rows})
    assert len(tally) == len(rows), "a value has two rows"
    return tally


def assert_within_the_bound(table, truth):
    found = tally_of(table)
    for key in truth.keys() | {key for key in found if key[1] in SCOPES}:
        assert found[key] <= truth[key] <= found[key] + found[key[0], values.ERROR, 0]


def totals_of(tally):
    totals = Counter()
    for (site, scope, _), count in tally.items():
        totals[site] += count * (scope != values.ERROR)
    return totals


@given(st.lists(tallies, min_size=1, max_size=4))
def test_tables_add_up_value_by_value(parts):
    assert tally_of(reduce(values.add_tables, map(table_of, parts))) == sum(parts, Counter())


@given(tallies)
def test_tables_with_the_same_values_add_up_too(tally):
    assert tally_of(values.add_tables(table_of(tally), table_of(tally))) == tally + tally


@given(tallies, tallies)
def test_subtracting_tables_stops_at_zero(later, earlier):
    assert tally_of(values.subtract_tables(table_of(later), table_of(earlier))) == later - earlier


def test_a_stored_table_may_have_a_sites_rows_in_any_order():
    numbers = np.random.default_rng(1).permutation(np.arange(200, dtype=np.uint64))
    rows = values.make_rows(np.zeros_like(numbers), values.NUMBER, numbers, numbers + np.uint64(1))
    table = values.check_table(rows.flatten(), 1)
    assert values.add_tables(table, table)[:, values.COUNT].tolist() == list(range(2, 402, 2))


@given(st.lists(tallies, min_size=1, max_size=4), st.integers(1, 4))
def test_evictions_keep_each_site_s_total_and_stay_within_its_error(parts, room):
    table = values.no_rows()
    for part in parts:
        table = values.keep_top(values.add_tables(table, table_of(part)), room)
    truth = sum(parts, Counter())
    listed = Counter(table[values.is_listed(table), values.SITE].tolist())
    assert max(listed.values(), default=0) <= room
    assert totals_of(tally_of(table)) == totals_of(truth)
    assert_within_the_bound(table, truth)


@given(tallies, tallies, st.integers(1, 4))
def test_what_ran_between_two_readings_with_evictions_is_within_the_error(before, since, room):
    earlier = values.keep_top(table_of(before), room)
    later = values.keep_top(values.add_tables(earlier.copy(), table_of(since)), room)
    assert_within_the_bound(values.subtract_tables(later, earlier), since)


@given(tallies, st.integers(1, 4))
def test_a_reading_less_itself_is_empty_whatever_was_evicted(tally, room):
    table = values.keep_top(table_of(tally), room)
    assert len(values.subtract_tables(table.copy(), table)) == 0


steps = st.lists(st.integers(0, 20), min_size=1, max_size=8, unique=True)
processes = st.dictionaries(st.integers(0, 2**64 - 1), steps, max_size=5)


def traces_of(steps_by_id):
    """As a series gets them: a process at a time, and through their stored form."""
    total = Traces(0, {})
    for identity, own in steps_by_id:
        one = Traces.of(identity, words(reversed(own)), words(reversed(range(len(own)))))
        total = Traces.from_words((total + one).to_words())
    return total


def content_of(traces):
    return traces.seen, {identity: own.tolist() for identity, own in traces.steps.items()}


@given(processes)
def test_each_process_keeps_its_own_trace(ran):
    assert content_of(traces_of(ran.items())) == (len(ran), ran)


@pytest.mark.parametrize("cut", [0, 1, MAX_TRACES, MAX_TRACES + 30])
def test_the_sample_of_traces_is_the_same_in_any_order_of_merging(cut):
    identities = np.random.default_rng(cut).permutation(MAX_TRACES + 50).tolist()
    ran = [(identity, [identity, 1000]) for identity in identities]
    merged = traces_of(ran[cut:]) + traces_of(ran[:cut])
    assert content_of(merged) == (len(ran), dict(sorted(ran)[:MAX_TRACES]))


@given(processes, st.integers(0, 8))
def test_subtracting_traces_leaves_the_later_steps_and_adding_restores_them(ran, cut):
    earlier = traces_of((identity, own[:cut]) for identity, own in ran.items() if cut)
    rest = traces_of(ran.items()) - earlier
    expected = {identity: own[cut:] for identity, own in ran.items() if own[cut:]}
    assert content_of(rest) == (len(expected), expected)
    assert content_of(earlier + rest)[1] == ran


BY_WORD = {
    Rule.OR: (lambda a, b: a | b, lambda later, earlier: later & ~earlier),
    Rule.AND: (lambda a, b: a | b, lambda later, earlier: later & ~earlier),  # stored inverted
    Rule.FIRST: (lambda a, b: min(a, b) or max(a, b), lambda later, earlier: later * (not earlier)),
}
word = st.sampled_from([0, 1, 2**64 - 1]) | st.integers(0, 2**64 - 1)


@pytest.mark.parametrize("rule", BY_WORD)
@given(st.lists(st.tuples(word, word), min_size=1, max_size=8))
def test_the_other_rules_work_word_by_word(rule, pairs):
    layout = Manifest.of({"words": (rule, len(pairs))}, b"", format="test", build_id=b"").layout
    for operation, expected in zip(operations(layout, "words"), BY_WORD[rule], strict=True):
        found = operation(*map(words, zip(*pairs, strict=True)))
        assert found.tolist() == [expected(*pair) for pair in pairs]

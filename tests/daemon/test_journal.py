"""A region's record counts once, wherever between the journal and the database a crash comes."""

import contextlib
from pathlib import Path

from shmprof.daemon.state.records import Records
from shmprof.daemon.state.region import Region
from shmprof.profile.region_reader import Writer
from shmprof.protocol.source import Source


def region(number):
    return Region(number, Writer(Source(0, "web", ()), number, 1.0 * number), "memfd", 8, 8, 7, "b")


def opened():
    return contextlib.closing(Records("processes.db", "journal", is_kept=True))


def after_a_restart():
    with opened() as records:
        return [(one.id, one.children) for one in records.regions()]


def test_records_and_children_count_once_over_restarts():
    with opened() as records:
        records.add_region(region(1))
        records.flush()
        records.add_region(region(2), parent=region(1))
    with opened() as records:
        records.add_region(region(3), parent=region(1))
    assert after_a_restart() == after_a_restart() == [(1, 2), (2, 0), (3, 0)]


def test_a_removed_record_stays_removed_if_a_power_cut_restores_the_journal():
    with opened() as records:
        for number in (1, 2):
            records.add_region(region(number))
        before = Path("journal").read_bytes()
        records.remove_regions([1])
    Path("journal").write_bytes(before)
    with opened() as records:
        records.add_region(region(3))
    assert after_a_restart() == [(2, 0), (3, 0)]


def test_a_record_that_is_cut_short_anywhere_hides_no_other():
    with opened() as records:
        records.add_region(region(1))
        first = Path("journal").stat().st_size
        records.add_region(region(2))
    whole, database = Path("journal").read_bytes(), Path("processes.db").read_bytes()
    for size in range(first, len(whole), 5):
        for rest in (b"", bytes(len(whole) - size)):
            Path("processes.db").write_bytes(database)
            Path("journal").write_bytes(whole[:size] + rest)
            with opened() as records:
                records.add_region(region(3))
            assert after_a_restart() == [(1, 0), (3, 0)]


def test_damage_is_logged_and_what_follows_it_never_comes_back(caplog):
    with opened() as records:
        for number in (1, 2):
            records.add_region(region(number))
    damaged = bytearray(Path("journal").read_bytes())
    damaged[10] ^= 1
    Path("journal").write_bytes(damaged)
    with opened() as records:
        records.add_region(region(2))
    assert after_a_restart() == [(2, 0)]
    assert "journal is cut short or damaged" in caplog.text

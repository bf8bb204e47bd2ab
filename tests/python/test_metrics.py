"""Counter and Histogram, and their export."""

import pytest

from shmprof.formats.export import to_prometheus
from shmprof.profile.snapshot_file import load
from tests.support.commands import error_of, shmprof
from tests.support.python import OWN_VERSION, VERSIONS, samples_in

QUIET = {"PYTHONWARNINGS": "ignore::DeprecationWarning"}  # about forking beside threads


@pytest.fixture(params=[OWN_VERSION, pytest.param("newest", marks=pytest.mark.wide)])
def python_version(request):
    """Metrics use only the stable ABI, so the two ends of the range will do."""
    return VERSIONS[-1] if request.param == "newest" else request.param


def test_they_are_exact_across_threads_forks_and_the_attach(execute, daemon):
    execute(
        """
        import os, sys, threading
        from shmprof.client import Counter, Histogram, attach
        requests, seconds = Counter("requests", labels={"route": "/"}), Histogram("seconds")
        def serve():
            for _ in range(50_000):
                requests.inc()
                seconds.observe(0.1)
        sys.setswitchinterval(1e-5)
        serve()
        threads = [threading.Thread(target=serve) for _ in range(4)]
        for thread in threads:
            thread.start()
        attach(source=[])
        for _ in range(3):
            if not os.fork():
                serve()
                os._exit(0)
        for thread in threads:
            thread.join()
            os.wait() if thread is not threads[0] else None
        os.kill(os.getpid(), 9)
        """,
        env=QUIET,
        status=-9,
    )
    samples = samples_in(daemon.snapshot())
    assert samples["requests_total{route=/}"] == samples["seconds_count"] == 8 * 50_000
    assert (samples["seconds_bucket{le=0.05}"], samples["seconds_bucket{le=0.1}"]) == (0, 400_000)
    assert (samples["seconds_sum"], daemon.snapshot().losses) == (40_000, ())


def test_workers_that_attach_after_the_fork_count_the_earlier_work_once(execute, daemon):
    execute("""
        import os
        from shmprof.client import Counter, attach
        jobs = Counter("jobs")
        jobs.inc(1000)
        for _ in range(4):
            if not os.fork():
                jobs.inc(10)
                attach()
                jobs.inc()
                os._exit(0)
            os.wait()
    """)
    assert (samples_in(daemon.snapshot()), daemon.snapshot().losses) == ({"jobs_total": 1044}, ())


def test_totals_keep_every_digit_and_say_what_they_could_not_take(execute, daemon):
    execute("""
        from shmprof.client import Counter, Histogram, attach
        attach(source=[], name="web")
        Counter("large_total").inc(2**53 + 1)
        Counter("large").inc(amount=0.000000001)
        Counter("full").inc(2**55)
        for amount in (2, 2**64, float("inf"), float("nan")):
            Counter("full").inc(amount)
        for value in (-2.5, 0, 1, 0.9999999999, float("nan")):
            Histogram("signed", buckets=[-1, 1, float("inf")]).observe(value=value)
    """)
    text, remarks = to_prometheus(daemon.snapshot())
    assert [line for line in text.decode().splitlines() if not line.startswith("#")] == [
        f'full_total{{process="web"}} {2**55}',
        f'large_total{{process="web"}} {2**53 + 1}.000000001',
        'signed_bucket{process="web",le="-1.0"} 1',
        'signed_bucket{process="web",le="1.0"} 4',
        'signed_bucket{process="web",le="+Inf"} 5',
        'signed_sum{process="web"} -0.5',
        'signed_count{process="web"} 5',
    ]
    assert sorted(gap.split()[1] for gap in remarks.gaps) == ["1", "4"]
    export = ["export", "--strict", "--format", "prometheus", "-o", "-"]
    assert shmprof(*export, env=daemon.env, status=1).stdout == ""


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("Counter('9lives')", "ValueError a metric's name"),
        ("Counter('a', {'no good': 1})", "ValueError 'no good' is not a valid"),
        ("Counter('a', {'__name__': 1})", "ValueError the labels of a"),
        ("Counter('a', {f'k{n}': 1 for n in range(33)})", "ValueError the labels of a"),
        ("Histogram('a', {'le': 1})", "ValueError the labels of a"),
        ("Histogram('a', buckets=[2, 1])", "ValueError a histogram needs"),
        ("Histogram('a', buckets=range(257))", "ValueError a histogram needs"),
        ("Histogram('a', buckets=[])", "ValueError a histogram needs"),
        ("Histogram('a', buckets=['x'])", "TypeError must be real"),
        ("Histogram('a').observe()", "TypeError observe() takes one"),
        ("Counter('a').inc(-1)", "ValueError a counter only goes up"),
        ("Counter('a').inc(-2**70)", "ValueError a counter only goes up"),
        ("Counter('a').inc('1')", "TypeError must be real"),
        ("Counter('a').inc(by=1)", "TypeError inc() takes one"),
    ],
)
def test_a_mistake_in_the_program_is_named(call, error):
    import shmprof.client

    with pytest.raises((TypeError, ValueError)) as raised:
        eval(call, dict(vars(shmprof.client)))
    assert f"{raised.typename} {raised.value}".startswith(error)


def test_any_text_stays_a_label(execute, daemon):
    value = 'a,b=c\\"}\n# x \x1b[31m é'
    execute(f"""
        from shmprof.client import Counter, attach
        attach(source=[], name='we"b', labels={{"app.tier": "front", "v": "outer", "le": "1"}})
        Counter("hits", {{"v": {value!r}, "process": "own", "empty": ""}}).inc()
        Counter("odd", {{"v": "\\0\\udc80"}}).inc()
        Counter("long", {{"v": "x" * 5000}}).inc()
    """)
    samples = samples_in(daemon.snapshot())
    rest = "app_tier=front,process_le=1"
    assert samples.pop(f'hits_total{{{rest},process_process=we"b,process_v=outer,v={value}}}') == 1
    assert samples.pop(f"odd_total{{{rest},process_v=outer,v=\\x00\\udc80}}") == 1
    assert list(samples.values()) == [1]
    assert "\x1b" not in shmprof("show", env=daemon.env).stdout


def test_histograms_with_other_buckets_add_up_at_the_bounds_they_share(execute, daemon):
    program = """
        import sys
        from shmprof.client import Counter, Histogram, attach
        attach(source=[])
        for value in (1, 2, 3):
            Histogram("size", buckets=map(float, sys.argv[1:])).observe(value)
        Histogram("clash_total").observe(1)
        Counter("clash").inc()
    """
    execute(program, 1, 2)
    execute(program, 2, 3)
    assert samples_in(daemon.snapshot()) == {
        "clash_total": 2,
        "size_bucket{le=2.0}": 4,
        "size_bucket{le=+Inf}": 6,
        "size_count": 6,
        "size_sum": 12,
    }
    _, remarks = to_prometheus(daemon.snapshot())
    assert ("different buckets" in remarks.notes[0], "clash" in remarks.gaps[0]) == (True, True)


@pytest.mark.wide
@pytest.mark.parametrize("python_version", [OWN_VERSION])
def test_past_the_limit_counters_are_a_named_loss_and_no_error(execute):
    program = """
        from shmprof.client import Counter, attach
        attach(source=[])
        for user in range(10_010):
            Counter("logins", {"user": user}).inc()
    """
    with open("region", "w+b") as region:
        region.truncate(100 << 20)
        execute(program, env={"SHMPROF_REGION_FD": region.fileno()}, pass_fds=[region.fileno()])
    snapshot = load("region")
    assert [(loss.kind, loss.times) for loss in snapshot.losses] == [("dropped", 11)]
    assert len(snapshot.series) == 10_000


def test_an_export_without_any_says_how_to_make_them(execute, daemon):
    execute("import shmprof.client\nshmprof.client.attach()")
    assert "Counter" in error_of("export", "--format", "prometheus", "-o", "-", env=daemon.env)

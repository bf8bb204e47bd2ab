"""
prometheus_client's Counter, Gauge, Histogram and Summary, kept in a daemon's shared memory. A
scrape is that of its multiprocess mode. See docs/counters.md.

Making a metric twice is no error, a name may have colons, and help text is cut off after 2,047
bytes. On an `async def`, `time`, `track_inprogress` and `count_exceptions` measure until it
returns. `remove`, `remove_by_labels`, `clear`, `reset`, `set_function`, `collect` and `describe`
raise NotImplementedError.
"""

from shmprof.client.prometheus.kinds import Counter, Gauge, Histogram, Summary

__all__ = ["Counter", "Gauge", "Histogram", "Summary"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_ADVICE = {
    "The daemon has the values of all workers: remove this, and scrape `shmprof serve`.": """
        CONTENT_TYPE_LATEST CONTENT_TYPE_PLAIN_0_0_4 CONTENT_TYPE_PLAIN_1_0_0 MetricsHandler
        exposition generate_latest make_asgi_app make_wsgi_app start_http_server start_wsgi_server
    """,
    "Values outlive their process: scrape `shmprof serve`, or use `shmprof export`.": """
        delete_from_gateway instance_ip_grouping_key push_to_gateway pushadd_to_gateway
        write_to_textfile
    """,
    "Every metric goes to the daemon, whatever its `registry`: remove this.": """
        CollectorRegistry REGISTRY registry
    """,
    "The daemon adds up the workers, and sees by itself when one ends: remove this.": """
        multiprocess values
    """,
    "A scrape runs no code in the process: set a Gauge when the value changes.": """
        GCCollector GC_COLLECTOR Metric PLATFORM_COLLECTOR PROCESS_COLLECTOR PlatformCollector
        ProcessCollector core metrics_core
    """,
    "Use a Gauge that has the text as a label, and set it to 1.": "Enum Info",
    "A scrape has no _created samples: remove this.": """
        disable_created_metrics enable_created_metrics
    """,
}


def _refuse(name: str) -> "NoReturn":
    """An import statement would replace the message of an AttributeError with its own."""
    for advice, names in _ADVICE.items():
        if name in names.split():
            raise ImportError(f"{__name__} has no {name}. {advice}", name=__name__)
    raise AttributeError(f"{__name__} has no {name}. It has {', '.join(__all__)}.")


if not TYPE_CHECKING:  # so that a type checker reports those names too
    __getattr__ = _refuse

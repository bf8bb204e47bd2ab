"""`shmprof serve`"""

import click

from shmprof.cli.options import binary_option, path_options, socket_option
from shmprof.cli.settings import with_settings
from shmprof.mapping.rules import PathRules

_DETAILS = """
\b
Routes, and their parameters:
  /              the live page
  /healthz       200 while this command runs
  /readyz        200 while the daemon answers and can save, or else 503
  /metrics       Prometheus's text format; name, label=K=V
  /v1/processes  what `shmprof ps --json` prints; those and pid
  /v1/snapshot   a snapshot file; those, build and window

A failure has a JSON `error`. Anybody who can connect may use the health checks. On loopback, every
local user may read /metrics, and only this user and root /v1. On a Unix socket, only this user and
root get in. With --token-file, /metrics and /v1 need `Authorization: Bearer TOKEN`. A token is one
word of at least 16 characters. Restart this command after changing it or the certificate.

The live page shows source text and can start and stop windows, so it always needs a token. Without
--token-file, that is new at each start, and is in the address that this command logs. The page
reads at most once a second, and less often if that would take over 4% of a core. On a large host,
choose a process name in it. Its Record button starts a window called recorded-TIME, which stays
open if you leave without stopping it.

/metrics has the named counters whose names do not start with shmprof_, and these with that prefix:

\b
  up, saving, start_time_seconds, stored_series, stored_bytes
  push_complete_timestamp_seconds            by store and user
  push_pending_deltas                        by store and user
  processes                                  by process
  losses_total                               by process and kind
  function_calls_total, function_peak_total  by process and function
  samples_left_out                           by group

Past --max-samples, the samples of running processes are kept first, and then those that ended most
recently. With --function, every scrape reads all selected counts, so narrow it with `name` on a
large host.
"""


@click.command("serve", epilog=_DETAILS)
@socket_option
@click.option(
    "--listen",
    default="127.0.0.1:9477",
    show_default=True,
    metavar="ADDRESS",
    help="HOST:PORT, or a socket's path. Beyond loopback it needs a token and TLS.",
)
@click.option("--token-file", metavar="FILE", help="Holds the bearer token that callers must send.")
@click.option("--tls-cert", metavar="FILE", help="A PEM certificate chain.")
@click.option("--tls-key", metavar="FILE", help="Its private key, if that is not in the same file.")
@click.option(
    "--function",
    "globs",
    multiple=True,
    metavar="GLOB",
    help="Show these functions' calls in /metrics. May be repeated.",
)
@click.option(
    "--max-samples",
    type=click.IntRange(1),
    default=5000,
    show_default=True,
    metavar="N",
    help="The most samples each of named counters, functions, processes and losses.",
)
@binary_option
@path_options
def command(
    socket: str | None,
    listen: str,
    token_file: str | None,
    tls_cert: str | None,
    tls_key: str | None,
    globs: tuple[str, ...],
    max_samples: int,
    binaries: tuple[str, ...],
    rules: PathRules,
) -> None:
    """Show a live page, and answer HTTP requests for metrics and snapshots.

    It prints the address of a page that shows the code as it runs. All routes have what its own
    user may read from the daemon. The options about source files are for the page.

    \b
    Examples:
      shmprof serve --root ~/src/server
      shmprof serve --function 'handle_*'
    """
    from shmprof.daemon.logs import log_to_stderr
    from shmprof.web.endpoint import Endpoint, load_tls, parse_address, read_token

    if tls_key is not None and tls_cert is None:
        raise click.UsageError("--tls-key goes with --tls-cert.")
    try:
        address = parse_address(listen)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--listen") from None
    token = None if token_file is None else read_token(token_file)
    endpoint = Endpoint(address, token, None if tls_cert is None else load_tls(tls_cert, tls_key))
    if rules.root is not None or rules.revision is not None:
        from shmprof.mapping.checkout import Checkout

        Checkout.find(rules.root, rules.revision)  # which refuses one that is not there
    log_to_stderr()
    with endpoint.listening() as listener:
        from shmprof.mapping.finder import Finder
        from shmprof.web.exposition import Exposition
        from shmprof.web.serve import serve
        from shmprof.web.watching import Watcher

        # Only the page reads the project's settings, so a fault in them does not stop the metrics.
        watcher = Watcher(socket, Finder(binaries), lambda: with_settings(rules)[0])
        serve(socket, endpoint, listener, Exposition(globs, binaries, max_samples), watcher)

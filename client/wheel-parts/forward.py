"""
`shmprof-client` installs this file as shmprof/client.py and as shmprof/protocol.py, and it becomes
the package of that name.

The packages themselves are in shmprof/_bundled, so that no path belongs to both `shmprof-client`
and `shmprof`, and either can be upgraded or removed alone. Where `shmprof` is installed, its own
packages are used, because its commands need the protocol of their own release.
"""


def _become_the_package() -> None:
    import os
    import sys
    from importlib.machinery import SourceFileLoader

    tops = [*sys.modules["shmprof"].__path__, os.path.join(os.path.dirname(__file__), "_bundled")]
    files = [os.path.join(top, __name__.rpartition(".")[2], "__init__.py") for top in tops]
    file = next(filter(os.path.isfile, files), files[-1])
    loader, path = SourceFileLoader(__name__, file), [os.path.dirname(file)]
    # Another thread may be waiting for this very module, so it is changed and not replaced.
    vars(__spec__).update(origin=file, loader=loader, submodule_search_locations=path)
    globals().update(__file__=file, __loader__=loader, __path__=path, __package__=__name__)
    del globals()["_become_the_package"]
    loader.exec_module(sys.modules[__name__])


_become_the_package()

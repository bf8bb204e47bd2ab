"""Acting as another user. Only root can."""

import contextlib
import os


@contextlib.contextmanager
def as_user(uid, groups=()):
    """A socket that connects inside this carries that user's credentials."""
    before = os.getgroups()
    os.setgroups(list(groups))
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(before)

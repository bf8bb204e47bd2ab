"""
The schemas of the two databases. Step N takes a file from version N - 1 to version N, and a new
file runs them all. A step that has been released never changes: to change a schema, add a step.

The table `marks` holds the checkpoints and floors of regions that have not been folded, and when
their processes were last seen. That time is saved with a checkpoint whose counts have changed, and
when the daemon stops. A process that ends while the daemon is down, or whose region is lost, keeps
it as its `until`, or else the time of its attach.

Version 2 of totals.db adds the stamps. For each series it keeps the summed words as they were when
it was last stamped, and their stamps. A checkpoint or a cut stamps the series whose regions have
changed or been folded. A word that differs gets the present time, or that of the last fold if no
region holds the series. Counts from version 1 get a bound.
"""

TOTALS = [
    """
    CREATE TABLE instance (id TEXT NOT NULL);
    INSERT INTO instance VALUES (lower(hex(randomblob(8))));
    CREATE TABLE series (
        owner INTEGER NOT NULL, source BLOB NOT NULL, build TEXT NOT NULL,
        epoch INTEGER NOT NULL, active_at REAL NOT NULL, counts BLOB,
        UNIQUE (owner, source, build)
    );
    CREATE TABLE losses (
        owner INTEGER NOT NULL, source BLOB NOT NULL, kind TEXT NOT NULL,
        active_at REAL NOT NULL, loss BLOB NOT NULL,
        UNIQUE (owner, source, kind)
    );
    CREATE TABLE marks (
        region INTEGER NOT NULL, kind TEXT NOT NULL, owner INTEGER NOT NULL, reading BLOB NOT NULL,
        UNIQUE (region, kind)
    );
    CREATE TABLE folded (region INTEGER PRIMARY KEY);
    CREATE TABLE windows (
        owner INTEGER NOT NULL, name TEXT NOT NULL, selector BLOB NOT NULL,
        started_at REAL NOT NULL, stopped_at REAL, size INTEGER NOT NULL, roster BLOB,
        reading BLOB NOT NULL,
        UNIQUE (owner, name)
    );
    CREATE TABLE rosters (hash BLOB PRIMARY KEY, owner INTEGER NOT NULL, series BLOB NOT NULL);
    CREATE TABLE cursors (
        owner INTEGER NOT NULL, name TEXT NOT NULL, place TEXT NOT NULL, scope INTEGER,
        cut_at REAL, pushed_at REAL,
        UNIQUE (owner, name)
    );
    CREATE TABLE baselines (
        owner INTEGER NOT NULL, source BLOB NOT NULL, build TEXT NOT NULL, cursor TEXT NOT NULL,
        counts BLOB NOT NULL,
        UNIQUE (owner, source, build, cursor)
    );
    -- The series that no fold has added to since they were last cut.
    CREATE TABLE settled (
        owner INTEGER NOT NULL, source BLOB NOT NULL, build TEXT NOT NULL, cursor TEXT NOT NULL,
        UNIQUE (owner, source, build, cursor)
    );
    -- The losses that a store has been told of, and those that concern it alone and still wait.
    CREATE TABLE cursor_losses (
        owner INTEGER NOT NULL, source BLOB NOT NULL, kind TEXT NOT NULL, cursor TEXT NOT NULL,
        is_told INTEGER NOT NULL, loss BLOB NOT NULL,
        UNIQUE (owner, source, kind, cursor, is_told)
    );
    CREATE TRIGGER count_anew AFTER DELETE ON losses BEGIN
        DELETE FROM cursor_losses
        WHERE is_told AND (owner, source, kind) = (old.owner, old.source, old.kind);
    END;
    CREATE TABLE outbox (
        id TEXT NOT NULL UNIQUE, cursor TEXT NOT NULL, owner INTEGER NOT NULL, scope INTEGER,
        builds TEXT NOT NULL, delta BLOB NOT NULL
    )
    """,
    """
    CREATE TABLE stamping (started_at REAL NOT NULL);
    INSERT INTO stamping VALUES ((julianday('now') - 2440587.5) * 86400);
    CREATE TABLE stamps (
        owner INTEGER NOT NULL, source BLOB NOT NULL, build TEXT NOT NULL,
        forgotten_at REAL NOT NULL, words BLOB,
        UNIQUE (owner, source, build)
    );
    -- The series that a fold has added to since they were last stamped.
    CREATE TABLE unstamped (
        owner INTEGER NOT NULL, source BLOB NOT NULL, build TEXT NOT NULL,
        UNIQUE (owner, source, build)
    );
    INSERT INTO unstamped SELECT owner, source, build FROM series WHERE counts IS NOT NULL
    """,
]

PROCESSES = [
    """
    CREATE TABLE regions (
        id INTEGER PRIMARY KEY, source BLOB NOT NULL, pid INTEGER NOT NULL,
        attached_at REAL NOT NULL, backing TEXT NOT NULL, size INTEGER NOT NULL,
        charge INTEGER NOT NULL, inode TEXT NOT NULL, boot TEXT NOT NULL,
        children INTEGER NOT NULL
    );
    CREATE TABLE claims (
        owner INTEGER, key BLOB, build TEXT NOT NULL, size INTEGER NOT NULL,
        PRIMARY KEY (owner, key)
    ) WITHOUT ROWID
    """,
    """
    -- The serial number of the last record that has been copied from the file `journal`.
    CREATE TABLE journal (copied INTEGER NOT NULL);
    INSERT INTO journal VALUES (0)
    """,
]

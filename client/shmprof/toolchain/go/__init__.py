"""
`shmprof go`, which runs the go command with itself as -toolexec, and takes part in three steps.

After `cover` has instrumented a package, its counters are widened to 64 bits and padded to pages
of their own, and its part of the map goes into its archive. When Go's coverage runtime is compiled,
it gets calls of the client. The link joins the parts into one map, and adds the client.

Each step checks what Go gives it, and stops the build if that is not known. Go's own counters could
not be shared, since they lie between headers that do not add up.
"""

"""
Attaching a running Python that knows nothing of shmprof, by the interface of PEP 768.

The process's Python threads stop for a moment, and then one of them runs a script that calls
`attach`. The script lies in the process's /tmp until then. The process gets no thread and no
signal, and a signal that comes meanwhile reaches its handler afterwards. If another thread takes
that signal, a handler that raises runs twice.

On x86-64, a thread that waits for input, for a child or in time.sleep is woken with EINTR. One that
waits for a lock or in signal.pause is not, and on other processors only epoll is. If no Python runs
within the timeout, the request is taken back.

The client is the process's own if it has one, or else the command's. A process that cannot read the
command's files gets a copy, and an interpreter that multiprocessing starts later then needs another
`shmprof attach`.
"""

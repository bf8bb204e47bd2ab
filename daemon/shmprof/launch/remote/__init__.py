"""Attaching a running Python that knows nothing of shmprof, by the interface of PEP 768."""

"""Counters from programs that `shmprof go` has built."""

"""Collecting from many hosts: the HTTP endpoint, the object store, and Parquet."""

"""Collecting from many hosts: the object store, and Parquet."""

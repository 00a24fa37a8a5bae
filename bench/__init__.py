"""Benchmarks of Tenon beside other engines. See `python -m bench --help`."""

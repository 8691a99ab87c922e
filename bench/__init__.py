"""Benchmarks of the real binary. Run `python3 -m bench --help`."""

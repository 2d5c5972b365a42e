"""The figures of docs/speed.md: `make bench`."""

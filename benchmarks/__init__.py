"""Scorewire beside a peer and a bare floor. `make bench` runs it; see docs/performance.md."""

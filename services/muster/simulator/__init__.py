"""Workload readers, simulated nodes, and the core driven in simulated time. Internal."""

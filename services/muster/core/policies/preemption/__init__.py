"""Preemption wins a guarantee back, or enforces a lowered max. Priority alone never causes it."""

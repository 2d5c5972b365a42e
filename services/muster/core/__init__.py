"""The scheduler proper: state, the fold and the policies, with no I/O and no clock. Internal."""

"""The agent: it runs on each node, starts and stops members, and keeps their output."""

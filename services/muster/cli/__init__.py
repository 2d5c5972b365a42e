"""The muster command. Internal."""

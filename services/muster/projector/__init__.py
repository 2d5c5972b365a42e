"""The service that turns events into SQL views. Internal."""

"""The service that turns inputs into events. Internal."""

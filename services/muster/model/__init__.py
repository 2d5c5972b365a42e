"""Plain data: quantities, inputs, events and queue configuration. Internal."""

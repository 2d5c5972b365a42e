"""A log's work, run again under other rules or on another cluster."""

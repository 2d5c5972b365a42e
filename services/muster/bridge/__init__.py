"""The bridge: it tells agents what the log has placed on them, and the engine what they report."""

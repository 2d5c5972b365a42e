"""The HTTP service through which people who are not trusted with the bus use a pool."""

"""The SQL views: their tables and the queries on them. Internal."""

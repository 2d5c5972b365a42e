"""One log interface, Kafka and SQLite behind it, and the codecs. Internal."""

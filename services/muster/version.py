"""The release, and the format of the log that it writes."""

VERSION = "0.1.0"
LOG_FORMAT = 1

"""Limits that keep reading a file cheap, and each record made from it well within one event."""

NESTING = 64
"""Lists and maps inside each other."""
EXPANDED_BYTES = 4 * 1024 * 1024
"""The document with every alias written out."""
NODE_BYTES = 8
"""What each key, value, list and map counts towards that, beside its text."""
RECORD_BYTES = 256 * 1024
"""One queue, or one partition's settings, as JSON."""

RULES = 200
RULE_DEPTH = 8
PATTERN_LENGTH = 1_000
PATTERN_MEMORY = 1024 * 1024
PATTERN_INSTRUCTIONS = 250_000
"""All the regular expressions of a file, compiled. It bounds the time to compile them, and to try them on a name."""
NODE_WEIGHT = 1_000_000_000

FINDINGS = 1_000
REPEATED_FAULTS = 5_000
"""Counting each time that one is met."""
SUGGESTIONS = 3
"""Faults after which no near spelling is looked for among names that the file itself defines."""

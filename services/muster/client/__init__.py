"""What a program needs to talk to a pool."""

"""Caches over the state. They make decisions quick and never change one: built afresh, they give the same events."""

"""Muster: a cluster scheduler whose every decision is an event. Every submodule is internal."""

"""Joining model windows into one anchored surface."""

"""Measurements on finished layers."""

"""Panels, dialogs and map tools."""

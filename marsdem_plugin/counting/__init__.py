"""Counting craters: finding, reviewing, count areas and counts. The science is in ``marsdem.analysis.craters``."""

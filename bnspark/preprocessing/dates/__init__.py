"""Dates and timestamps, and the calendar variables that are derived from them."""

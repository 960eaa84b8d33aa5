"""Models over time: dynamic networks and event logs."""

"""Event logs: which types trigger which, the trigger of each event, and forecasts. See docs/events.md."""

"""Tables over time: parse their times, order their rows, and form windows of consecutive steps."""

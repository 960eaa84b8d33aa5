"""Structure and CPDs for numeric variables, from their values. See docs/numbers.md."""

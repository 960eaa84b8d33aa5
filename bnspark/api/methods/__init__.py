"""The methods of `Model`, grouped by subject."""

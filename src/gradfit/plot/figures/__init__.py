"""The figures, drawn on matplotlib axes. ``scenes`` puts them together by name."""

"""The figures of the report. Each drawing function takes a view and a palette, and gives a plot or None."""

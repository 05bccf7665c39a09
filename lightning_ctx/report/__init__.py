"""Tables for the terminal, the HTML report, and comparisons of runs."""

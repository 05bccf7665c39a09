"""Scenes with known rules, and a simulated detector that runs over any annotations."""

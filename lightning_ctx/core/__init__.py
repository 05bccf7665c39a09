"""Columns, box geometry, errors, atomic writes and typed settings. No torch."""

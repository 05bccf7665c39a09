"""Which rows show one object: across sources, and across frames. No torch."""

# Each model's own settings.

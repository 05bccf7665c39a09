"""Targets, the cache and the LightningDataModule."""

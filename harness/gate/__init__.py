"""Baselines, comparison, staging and receipts."""

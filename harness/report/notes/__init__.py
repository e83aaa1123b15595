"""Sentences that every report has about a suite, beside its verdict and its figures."""

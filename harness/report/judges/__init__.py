"""What the reports say of judges, the metrics that make calls: their usage, and that one is pending."""

"""What the reports show of one case: its changes, its lines, and its calls beside the baseline's."""

"""Cases, suites, running one case, and the scorecard."""

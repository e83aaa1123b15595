"""Works out what a rebuild would send and cost, and sends nothing."""

"""The core: whose a request is, what answers it, and the ledger that holds both. Start at `recorder`."""

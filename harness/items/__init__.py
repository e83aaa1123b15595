"""One case or marked test as a job runs it, from its open scope to its result. It needs no pytest."""

"""Maps the ids that masks match between a recording's run and this one."""

"""What a report says of a branch against its base."""

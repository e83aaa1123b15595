"""The seal: on Linux, the kernel holds each connection that a case or its children make until we decide."""

"""Tools that are recorded as effects, though they speak no HTTP. `wire` gives their calls an HTTP shape.

Python functions: `finding` looks one up, `swap` takes it over, `functions` records it, and `values` keeps
what goes in and out. `state` reads its `self` and closure, `state_requests` puts those in its request, and
`unread` sees whether it calls a model.
"""

"""Reading the calls that apps make to model providers.

`vendors/` has one module or package for each provider, and `registry` lists them. The rest is shared:
`routes` finds a request's provider, `framing` splits its reply into events, `decode` hands both to the
route's reader, and `prices` costs the call.
"""

"""Control over the app in a scope: refusing it, stopping it, its sleeps and its threads."""

"""Reading exports. Each format has a module, and all give the types of `traces.model`."""

"""One module or package for each provider. Each declares a `Provider`, which `registry` lists."""

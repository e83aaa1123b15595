"""One module a format. Each meets `base.Format`, and `harness.wire.routes` says when it applies."""

"""Our hooks in vcrpy. Its own filters, matchers and serializers run as the project has set them."""

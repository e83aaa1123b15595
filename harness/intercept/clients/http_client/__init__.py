"""The hook in http.client, and the socket that stands in for its connection."""

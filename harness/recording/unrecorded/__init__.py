"""What becomes of the requests that are never recorded: to own servers, and for WebSockets."""

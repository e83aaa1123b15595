"""Facts of HTTP: headers, cookies, bodies and their encodings, and the URLs of downloads."""

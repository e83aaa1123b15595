"""The hooks in http.client (and so urllib, urllib3, requests and boto3) and in aiohttp."""

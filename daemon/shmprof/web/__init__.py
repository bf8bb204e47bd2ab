"""The HTTP endpoint: metrics, the API and the live page."""

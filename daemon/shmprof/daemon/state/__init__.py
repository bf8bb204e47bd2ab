"""The state that outlives the daemon: two databases, the manifests and the named regions."""

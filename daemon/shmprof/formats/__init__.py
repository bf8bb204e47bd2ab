"""The only code that decodes a manifest's body. It runs in the reader, never in the daemon."""

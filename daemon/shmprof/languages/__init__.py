"""One package for each format of manifest. Only these decode a manifest's body, in the reader."""

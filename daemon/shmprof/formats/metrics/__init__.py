"""Named counters and histograms, and Prometheus's text format."""

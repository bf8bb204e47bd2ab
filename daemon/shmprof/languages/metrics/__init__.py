"""Named counters and histograms."""

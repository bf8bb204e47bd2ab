"""Named counters, histograms, summaries and gauges."""

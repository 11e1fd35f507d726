"""One check from start to end: options, config, baseline, and the `Report`."""

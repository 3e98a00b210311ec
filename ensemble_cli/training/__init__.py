"""From model specs to fits in the store: planning, scheduling and running jobs."""

"""Collections: many metrics that share one budget on each device."""

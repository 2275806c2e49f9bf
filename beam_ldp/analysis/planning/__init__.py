"""Every mechanism's predicted error and cost, before anything is collected."""

"""Sources and sinks, on any of the file systems that Beam knows."""

"""Domain reduction: mechanisms that hash any string, and count the candidates named later."""

"""Results, their pictures, and the output folder that holds them."""

"""What-if predictions: some features vary over a grid, and the others are held."""

"""Objects as lazy frames: sources, ids, times, catalogues and selections."""

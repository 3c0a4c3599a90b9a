"""An analysed trace as people read it."""

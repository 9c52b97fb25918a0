"""Generated profiles and faults. Hypothesis is imported only by the modules that draw them."""

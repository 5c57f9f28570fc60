"""Charts as SVG. The same drawing goes into the page and into a file of its own."""

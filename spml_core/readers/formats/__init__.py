"""One module for each format. `registry.FORMATS` lists them."""

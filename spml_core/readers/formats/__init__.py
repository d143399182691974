"""One module for each format. `formats.FORMATS` lists them."""

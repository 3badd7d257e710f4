"""One module for each family of formats. Each has `read_header(file, name) -> Source`."""

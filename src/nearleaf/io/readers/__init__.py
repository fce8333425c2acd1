"""One reader for each input format. `dispatch.open_source` selects the reader, which returns a `TableSource`."""

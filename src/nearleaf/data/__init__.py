"""Tables, schema inference, and the encoding of a table as a matrix."""

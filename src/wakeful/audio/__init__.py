"""Media files and arrays, as blocks of samples."""

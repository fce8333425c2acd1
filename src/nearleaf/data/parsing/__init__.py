"""Parse strings as numbers, dates, booleans, categories and missing values, for files and data frames."""

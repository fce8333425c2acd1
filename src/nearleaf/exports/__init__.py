"""A fitted tree as rules, SQL, Python, DOT or SVG."""

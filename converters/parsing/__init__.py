"""Text, JSON, XML and YAML, and the numbers and names in them."""

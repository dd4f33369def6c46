"""What is known of human language: terms, names, times and wording. Nothing here knows of an index."""

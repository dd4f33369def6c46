"""Other programs' files, a module for each. They are recognised by their structure."""

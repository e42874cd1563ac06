"""Text and HTML forms. These modules are imported when something is first shown."""

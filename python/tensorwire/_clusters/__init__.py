"""Starting workers, and connecting to them."""

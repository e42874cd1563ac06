"""Programs for a stock TensorFlow client. Only the process that `__main__` starts imports them."""

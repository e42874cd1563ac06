"""What `tensorwire.linalg` and `tensorwire.fft` are built from."""

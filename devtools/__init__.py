"""What `./dev` does. Only the standard library is used, so that it runs before anything is installed."""

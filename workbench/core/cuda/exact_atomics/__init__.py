"""Makes a kernel's float atomics exact, and so independent of their order, by rewriting its PTX."""

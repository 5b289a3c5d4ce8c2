"""Array types, and the compiled kernels that every layer's arithmetic shares."""

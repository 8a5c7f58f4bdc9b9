"""What compiled code is made of: SIMD lanes, raw memory, special functions, links and the disk cache."""

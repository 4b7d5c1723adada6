"""Graph rewrites that run nothing."""

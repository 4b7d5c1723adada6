"""Running models: sessions, tensors, the cache and the targets."""

"""Why cases fail: findings that need no model, and a model's themes."""

"""The textbook optimizers, exactly as published."""

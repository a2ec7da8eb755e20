"""Ways of turning a gradient into something near Newton's step."""

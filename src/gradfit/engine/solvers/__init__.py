"""The default optimizer: one loop, step methods that it can swap, and a stopping test that rests on a bound."""

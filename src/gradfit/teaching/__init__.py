"""Tools for people who learn or teach gradient descent."""

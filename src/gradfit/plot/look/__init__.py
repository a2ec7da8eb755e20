"""What all the figures share: their axes, colours and lettering."""

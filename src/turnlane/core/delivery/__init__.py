"""What passes between the store and a door."""

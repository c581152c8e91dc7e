"""What differs by operating system. The rest of the package calls these, and does not ask."""

"""Local servers for trying, testing and measuring. Not part of the installed package."""

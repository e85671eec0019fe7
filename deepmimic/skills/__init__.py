"""The skills that come with the package, and those made from users' clips."""

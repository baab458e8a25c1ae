"""Search spaces, their candidates, and the one definition of when a term is true."""

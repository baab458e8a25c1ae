"""Why a state is, or is not, in a saved model; and what that model says of one instance."""

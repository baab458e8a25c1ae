"""What a skilled analyst would run instead of causaldisc."""

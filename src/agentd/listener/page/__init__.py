"""The page behind a request's link, on which a person decides it with no sign-in and no JavaScript."""

"""Files of ratings, in and out."""

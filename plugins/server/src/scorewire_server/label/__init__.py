"""`scorewire label`: a page on which colleagues rate the items of a sheet."""

"""`AsyncClient`'s methods, in a class for each of the API's resources."""

-- Searches by key and customer.
SELECT;

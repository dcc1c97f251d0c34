-- The catalogue of types.
SELECT;

-- Sources.
SELECT;

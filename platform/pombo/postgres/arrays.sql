-- A column that came as one value, a line for each row. An empty line is null.
CREATE OR REPLACE FUNCTION pombo.text_column(bytea) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT string_to_array(convert_from($1, 'UTF8') COLLATE "C", E'\n', '')
$$;

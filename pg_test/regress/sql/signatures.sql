-- The public surface. Programs are written against it: a change here must only add.
\pset format unaligned
\pset tuples_only on

SELECT format(E'%s(\n    %s)\n  RETURNS %s\n  %s, %s, PARALLEL %s, COST %s\n',
              proname,
              replace(pg_get_function_arguments(oid), ', ', E',\n    '),
              pg_get_function_result(oid),
              CASE provolatile WHEN 'v' THEN 'VOLATILE' WHEN 's' THEN 'STABLE' ELSE 'IMMUTABLE' END,
              CASE WHEN proisstrict THEN 'STRICT' ELSE 'CALLED ON NULL INPUT' END,
              CASE proparallel WHEN 'u' THEN 'UNSAFE' WHEN 'r' THEN 'RESTRICTED' ELSE 'SAFE' END,
              procost)
FROM pg_proc WHERE pronamespace = 'public'::regnamespace ORDER BY proname;

SELECT format(E'%s\n    %s\n', relname,
              string_agg(attname || ' ' || format_type(atttypid, atttypmod), E'\n    ' ORDER BY attnum))
FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
WHERE relnamespace = 'public'::regnamespace GROUP BY relname ORDER BY relname;

-- Nothing is without a comment.
SELECT proname FROM pg_proc
WHERE pronamespace = 'public'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
UNION ALL
SELECT relname FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND obj_description(oid, 'pg_class') IS NULL;

-- Look-alikes of everything the extension might name, made by a role that may create in public.
-- Using one raises an error, and advances a sequence in case the error is swallowed.

CREATE SEQUENCE public.sprung;

CREATE FUNCTION public.spring() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.nextval('public.sprung');
    RAISE 'a trap ran as %', current_user;
END $$;

DO $do$
DECLARE
    body constant text := 'LANGUAGE plpgsql AS $$ BEGIN PERFORM public.spring(); END $$';
    common constant oid[] := '{bool, int2, int4, int8, float8, oid, name, text, jsonb, tid,
                               timestamp, timestamptz, interval, int8[], text[]}'::regtype[];
    statement text;
BEGIN
    FOR statement IN
        -- Exact copies, which win by their place on the search path.
        SELECT format('CREATE FUNCTION public.%I(%s) RETURNS %s %s',
                      proname, oidvectortypes(proargtypes), prorettype::regtype, body)
        FROM pg_proc
        WHERE pronamespace = 'pg_catalog'::regnamespace
          AND proargtypes::oid[] || prorettype <@ (common || 'regclass'::regtype::oid)
          AND proname <> 'current_user'
        UNION ALL
        -- Closer matches than the polymorphic originals, which win from anywhere on the path.
        SELECT format('CREATE FUNCTION public.%s(%s) RETURNS int %s', name, type, body)
        FROM unnest('{unnest, cardinality, to_jsonb, array_agg, jsonb_agg}'::text[]) AS name,
             unnest('{int8, text, jsonb, int8[], text[]}'::text[]) AS type
        UNION ALL
        SELECT format('CREATE OPERATOR public.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = public.%I)',
                      oprname, oprleft::regtype, oprright::regtype, proname)
        FROM pg_operator JOIN pg_proc ON pg_proc.oid = oprcode
        WHERE ARRAY[oprleft, oprright, oprresult] <@ common
        UNION ALL
        -- Temporary types and tables are found first unless the search path names pg_temp.
        SELECT format('CREATE DOMAIN pg_temp.%I AS pg_catalog.%1$I CHECK (public.spring())', typname)
        FROM pg_type WHERE oid = ANY (common) AND typcategory <> 'A'
        UNION ALL
        SELECT format('CREATE TEMPORARY VIEW %I AS SELECT public.spring()', relname)
        FROM pg_class
        WHERE relkind IN ('r', 'v')
          AND (relnamespace = to_regnamespace('queue_ext')
               OR relname ~ '^pg_(class|proc|namespace|extension|roles|stat_activity|timezone)')
    LOOP
        EXECUTE statement;
    END LOOP;
END $do$;

-- One line for each property of each of the extension's objects, in a form that does not depend
-- on how or in which order they were made.
WITH member AS (
    SELECT classid, objid FROM pg_depend
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'queue_ext')
),
relation AS (
    SELECT c.* FROM pg_class c JOIN member ON (classid, objid) = (c.tableoid, c.oid)
),
routine AS (
    SELECT p.* FROM pg_proc p JOIN member ON (classid, objid) = (p.tableoid, p.oid)
)
SELECT concat_ws(' ', pg_describe_object(classid, objid, 0),
                 obj_description(objid, classid::regclass::name))
FROM member
UNION ALL
SELECT pg_get_functiondef(oid) FROM routine
UNION ALL
SELECT concat_ws(' ', oid::regprocedure, grantee::regrole, privilege_type)
FROM routine, aclexplode(coalesce(proacl, acldefault('f', proowner)))
UNION ALL
SELECT concat_ws(' ', relname, relpersistence, reloptions, pg_get_viewdef(oid)) FROM relation
UNION ALL
SELECT concat_ws(' ', relname, grantee::regrole, privilege_type)
FROM relation, aclexplode(coalesce(relacl, acldefault('r', relowner)))
UNION ALL
SELECT concat_ws(' ', relname, row_number() OVER (PARTITION BY relname ORDER BY attnum), attname,
                 format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull,
                 attstorage, attidentity, pg_get_expr(adbin, adrelid))
FROM relation r
JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL
SELECT pg_get_indexdef(indexrelid) FROM relation r JOIN pg_index ON indrelid = r.oid
UNION ALL
SELECT concat_ws(' ', relname, conname, pg_get_constraintdef(c.oid))
FROM relation r JOIN pg_constraint c ON conrelid = r.oid
UNION ALL
SELECT pg_get_triggerdef(t.oid)
FROM relation r JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal
UNION ALL
SELECT concat_ws(' ', enumtypid::regtype, array_agg(enumlabel ORDER BY enumsortorder))
FROM pg_enum JOIN member ON (classid, objid) = ('pg_type'::regclass, enumtypid)
GROUP BY enumtypid
UNION ALL
SELECT concat_ws(' ', 'dumped', dumped::regclass, condition)
FROM pg_extension, unnest(extconfig, extcondition) AS config (dumped, condition)
WHERE extname = 'queue_ext'

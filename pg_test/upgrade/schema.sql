-- One line for each property of each of the extension's objects, in a form that does not depend
-- on how or in which order they were made.
WITH extension AS (
    SELECT * FROM pg_extension WHERE extname = 'queue_ext'
),
member AS (
    SELECT classid, objid FROM pg_depend, extension
    WHERE deptype = 'e' AND (refclassid, refobjid) = ('pg_extension'::regclass, extension.oid)
),
relation AS (
    SELECT c.* FROM pg_class c JOIN member ON (classid, objid) = (c.tableoid, c.oid)
),
routine AS (
    SELECT p.* FROM pg_proc p JOIN member ON (classid, objid) = (p.tableoid, p.oid)
),
type AS (
    SELECT t.* FROM pg_type t JOIN member ON (classid, objid) = (t.tableoid, t.oid)
),
-- The columns of tables, views and composite types.
attribute AS (
    SELECT a.*, row_number() OVER (PARTITION BY attrelid ORDER BY attnum) AS place
    FROM pg_attribute a
    WHERE attrelid IN (SELECT oid FROM relation UNION SELECT typrelid FROM type)
      AND attnum > 0 AND NOT attisdropped
),
-- The members, and the parts of them that can have a comment of their own.
object (classid, objid, objsubid) AS (
    SELECT classid, objid, 0 FROM member
    UNION SELECT 'pg_extension'::regclass, oid, 0 FROM extension
    UNION SELECT 'pg_class'::regclass, attrelid, attnum FROM attribute
    UNION SELECT 'pg_class'::regclass, indexrelid, 0 FROM relation r JOIN pg_index ON indrelid = r.oid
    UNION SELECT d.classid, d.objid, 0 FROM pg_depend d JOIN member m
          ON (d.refclassid, d.refobjid, d.deptype) = (m.classid, m.objid, 'a')
),
-- `kind` is what acldefault() takes.
guarded (classid, objid, objsubid, kind, owner, acl) AS (
    SELECT 'pg_proc'::regclass, oid, 0, 'f', proowner, proacl FROM routine
    UNION ALL
    SELECT 'pg_class'::regclass, oid, 0, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END, relowner, relacl
    FROM relation
    UNION ALL
    SELECT 'pg_class'::regclass, attrelid, attnum, 'c', relowner, attacl
    FROM attribute JOIN relation r ON r.oid = attrelid WHERE attacl IS NOT NULL
    UNION ALL
    SELECT 'pg_type'::regclass, oid, 0, 'T', typowner, typacl FROM type
    UNION ALL
    SELECT 'pg_namespace'::regclass, oid, 0, 'n', nspowner, nspacl
    FROM pg_namespace n JOIN member ON (classid, objid) = (n.tableoid, n.oid)
)
SELECT concat_ws(' ', 'extension', extversion, extnamespace::regnamespace, extrelocatable)
FROM extension
UNION ALL
SELECT concat_ws(' ', pg_describe_object(o.classid, o.objid, o.objsubid), description)
FROM object o
LEFT JOIN pg_description d ON (d.classoid, d.objoid, d.objsubid) = (o.classid, o.objid, o.objsubid)
UNION ALL
-- pg_dump writes out the difference between an object's privileges and its initial ones.
SELECT concat_ws(' ', pg_describe_object(g.classid, g.objid, g.objsubid), 'of', owner::regrole,
                 given.verb, privilege_type, 'to', grantee::regrole, is_grantable)
FROM guarded g
LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid, i.objsubid) = (g.classid, g.objid, g.objsubid)
CROSS JOIN LATERAL (VALUES ('grants', acl), ('initially grants', initprivs)) given (verb, acl)
CROSS JOIN aclexplode(nullif(coalesce(given.acl, acldefault(kind::"char", owner)), '{}'))
UNION ALL
SELECT pg_get_functiondef(oid) FROM routine
UNION ALL
SELECT concat_ws(' ', r.oid::regclass, r.relkind, r.relpersistence, 'identity', r.relreplident,
                 'row security', r.relrowsecurity, r.relforcerowsecurity,
                 ARRAY(SELECT unnest(r.reloptions) ORDER BY 1),
                 'toast', ARRAY(SELECT unnest(toast.reloptions) ORDER BY 1), pg_get_viewdef(r.oid))
FROM relation r LEFT JOIN pg_class toast ON toast.oid = r.reltoastrelid
UNION ALL
SELECT concat_ws(' ', attrelid::regclass, place, attname, format_type(atttypid, atttypmod),
                 attcollation::regcollation, 'not null', attnotnull, 'storage', attstorage,
                 'compression', attcompression, 'statistics', attstattarget, attidentity,
                 attgenerated, pg_get_expr(adbin, adrelid),
                 -- PostgreSQL 15.20 stamps this option on columns by itself.
                 ARRAY(SELECT o FROM unnest(attoptions) o WHERE o NOT LIKE 'pg_attver=%' ORDER BY 1))
FROM attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL
SELECT concat_ws(' ', seqrelid::regclass, seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax,
                 seqcache, seqcycle)
FROM relation r JOIN pg_sequence ON seqrelid = r.oid
UNION ALL
SELECT concat_ws(' ', pg_get_indexdef(indexrelid), indisvalid, indisreplident, indisclustered)
FROM relation r JOIN pg_index ON indrelid = r.oid
UNION ALL
SELECT concat_ws(' ', conrelid::regclass, contypid::regtype, conname, pg_get_constraintdef(oid))
FROM pg_constraint
WHERE conrelid IN (SELECT oid FROM relation) OR contypid IN (SELECT oid FROM type)
UNION ALL
SELECT concat_ws(' ', pg_get_triggerdef(t.oid), 'enabled', tgenabled)
FROM relation r JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal
UNION ALL
SELECT concat_ws(' ', polrelid::regclass, polname, polcmd, polpermissive, polroles::regrole[],
                 pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
FROM relation r JOIN pg_policy ON polrelid = r.oid
UNION ALL
SELECT concat_ws(' ', t.oid::regtype, typtype, typbasetype::regtype, typnotnull, typdefault,
                 ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder))
FROM type t
UNION ALL
SELECT concat_ws(' ', 'dumped', dumped::regclass, condition)
FROM extension, unnest(extconfig, extcondition) AS config (dumped, condition)

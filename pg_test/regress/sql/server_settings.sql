-- What can be set in postgresql.conf.
SELECT name, vartype, context, boot_val, min_val, max_val, short_desc <> '' AS described
FROM pg_settings WHERE name LIKE 'queue\_ext.%' ORDER BY name;

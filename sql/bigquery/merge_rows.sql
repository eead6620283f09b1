-- Deletes the rows of the modified keys and inserts the new rows. A source row is either a key or a new row.
MERGE {{replica}} AS t
USING (
{{rows}}
UNION ALL
SELECT {{nulls}}_key FROM ({{modified_keys}})) AS d
ON t._key = d._modified_key AND {{filter}}
WHEN MATCHED THEN DELETE
WHEN NOT MATCHED AND d._modified_key IS NULL THEN INSERT ({{names}}) VALUES ({{values}});

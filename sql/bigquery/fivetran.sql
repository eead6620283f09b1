-- The rows, with the system columns of Fivetran's soft delete mode.
SELECT {{columns}}
  {{is_deleted}} AS _fivetran_deleted, t._commit_time AS _fivetran_synced{{keyless_fields}}
FROM {{base}} AS t

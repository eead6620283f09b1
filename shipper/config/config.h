/* The settings, from the command line and the configuration file. Read-only once loaded. */
#pragma once

#include "common/daily_window.h"
#include "common/error.h"

/* The schema in the name of a union. PostgreSQL reserves the prefix, so no source table has it. */
#define UNION_SCHEMA "pg_union"

/* What wal2bq_tables has as the mode of a union's member. */
#define MEMBER_MODE_NAME "union"

typedef enum Mode
{
	MODE_MERGE,
	MODE_APPEND,
	MODE_UPSERT
} Mode;

typedef enum Deletes
{
	DELETES_HARD,
	DELETES_SOFT /* the replica and the live view keep each deleted key's last values */
} Deletes;

typedef enum Decoder
{
	DECODER_UNSET, /* the decoder of an existing slot, otherwise the plugin */
	DECODER_PLUGIN,
	DECODER_PGOUTPUT
} Decoder;

/* The numeric values are input to the settings digest, and must not change. */
typedef enum PartitionBy
{
	PARTITION_AUTO,
	PARTITION_NONE,
	PARTITION_TIME,
	PARTITION_RANGE
} PartitionBy;

typedef struct Partitioning
{
	PartitionBy by;
	const char *column; /* the name in PostgreSQL */
	const char *unit;   /* HOUR, DAY, MONTH or YEAR */
	int64_t start, end, interval;
	int expiry_days;
	bool require_filter;
} Partitioning;

typedef struct Label
{
	char *key;
	char *value;
} Label;

/*
 * The effective settings of one table: the defaults, overridden by each matching rule in order. It owns the arrays
 * of column names, and borrows everything else, their strings included, from the Config.
 */
typedef struct TableSettings
{
	Mode mode;
	Deletes deletes;
	int freshness;           /* seconds; 0 is auto */
	const char *reservation; /* queries run on its slots; NULL is on-demand pricing. No rule sets it */
	const char *dataset;
	const char *name;
	Partitioning partitioning;
	GPtrArray *cluster;         /* source column names; NULL is the key, empty is none */
	GPtrArray *labels;          /* of Label; may be NULL */
	GPtrArray *include_columns; /* names, from every matching rule; NULL is all */
	GPtrArray *exclude_columns; /* likewise, so that no later rule can undo one */
	GPtrArray *hash_columns;    /* likewise */
	GPtrArray *types;           /* of Label: a column's name and its BigQuery type. The last rule wins; NULL is none */
	const char *where;          /* only in a Rule: column_policy_get_row_filter combines them */
	int log_retention_days;     /* 0 keeps all */
	bool is_union;              /* name is that of a union, which takes the rows of every table with that name */
	bool insert_only;
	bool no_copy;
	bool replace_existing_rows; /* rows that wal2bq did not write may be deleted from an adopted table */
} TableSettings;

/* An entry of "rules". Only its explicit options apply; the lists of columns accumulate over rules. */
typedef struct Rule
{
	char *table; /* a pattern */
	TableSettings settings;
	GPtrArray *explicit_options; /* of const Option */
} Rule;

/* A secret as configured: either the literal text, or exactly one reference to it. */
typedef struct Secret
{
	char *text;
	char *variable;
	char *file;
	char *version; /* in Secret Manager */
	char *keyword; /* the libpq keyword, for a field of the source */
} Secret;

typedef struct SourceSecrets
{
	Secret connection;
	Secret ca_certificate;
	GPtrArray *fields; /* of Secret; never NULL once loaded */
} SourceSecrets;

typedef enum SourceAuth
{
	SOURCE_AUTH_PASSWORD, /* or any other method of libpq's */
	SOURCE_AUTH_RDS_IAM,
	SOURCE_AUTH_CLOUDSQL_IAM
} SourceAuth;

typedef struct SourceLogin SourceLogin;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the members are grouped by subject. */
typedef struct Config
{
	/* PostgreSQL. Secrets are already resolved when a command starts. */
	SourceLogin *source_login; /* the only member whose contents change later */
	SourceAuth source_auth;
	char *slot;
	Decoder decoder;
	char *publication;
	char *source_name;         /* tells this database from the others that feed its unions; may be NULL */
	GPtrArray *tables;         /* patterns */
	GPtrArray *exclude_tables; /* patterns */
	char *hash_key;
	int copy_workers;
	double copy_rate; /* bytes per second, over all workers; 0 is unlimited */
	DailyWindow copy_window;
	double verify_interval;     /* seconds; 0 if the service verifies nothing */
	int min_difference_mb;      /* a table of at most this size on disk recovers from a gap by a plain copy */
	struct Config *copy_source; /* the same settings with the standby as their source; NULL without one */
	bool is_copy_source;        /* these are those settings */
	int spool_mb;               /* the limit on the stream's load files in $TMPDIR, and separately on those of copies */
	int min_compaction_rows;    /* fewer changes never cause a merge in append mode; no option sets it */
	bool allow_unlimited_wal;   /* a slot may be created on a server with no max_slot_wal_keep_size */

	/* BigQuery */
	char *project;
	char *dataset;
	char *dataset_prefix;  /* without the _ that joins it to a schema's name */
	char *changes_dataset; /* never NULL once loaded */
	char *location;
	char *kms_key;
	char *credentials;   /* path; NULL is Application Default Credentials */
	char *impersonate;   /* a service account's address */
	char *endpoint;      /* never NULL once loaded */
	char *grpc_endpoint; /* NULL only if a custom endpoint was set without grpc_endpoint */
	char *secret_manager_endpoint;
	char *ca_file;          /* replaces the system's CA certificates for the endpoints */
	bool load_only;         /* --transport load */
	double load_interval;   /* seconds between a table's load jobs */
	double daily_budget;    /* dollars, for all merges; 0 is unlimited */
	char *datastream_views; /* dataset for views with Datastream's schema */
	char *fivetran_views;   /* likewise, with Fivetran's */

	/* The service */
	char *metrics; /* [host:]port */
	bool log_json;
	bool verbose;

	TableSettings defaults;
	GPtrArray *rules; /* of Rule */

	/* Where source_login and hash_key come from */
	SourceSecrets source_secrets;
	SourceSecrets copy_source_secrets;
	Secret hash_key_secret;
	Error secrets_error; /* why they are unresolved, for the one command that runs without them */

	/* The command's own flags and arguments */
	char *path; /* of the configuration file */
	bool once;
	bool all;
	bool adopt_slot;
	bool no_copy_flag; /* --no-copy, as distinct from the file's no_copy */
	bool watch;
	bool json;
	bool repair;
	char *key;
	char *where;
	GPtrArray *arguments;
} Config;

/* Overwrites settings, which the caller clears. A table in UNION_SCHEMA gets those of the rules that define it. */
void config_get_table_settings(const Config *config, const char *schema, const char *table, TableSettings *settings);

/* Overwrites settings with the defaults alone. */
void config_get_default_settings(const Config *config, TableSettings *settings);
void table_settings_apply_rule(TableSettings *settings, const Rule *rule);

/* The column's entry in "types", such as "RANGE", or NULL. */
const char *table_settings_get_type_override(const TableSettings *settings, const char *column);

/* The part of table_settings_check that concerns soft deletes. */
[[nodiscard]] bool table_settings_check_deletes(const TableSettings *settings, Error *error);

/* Accepts zeroed settings. */
void table_settings_clear(TableSettings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TableSettings, table_settings_clear)

/* Rejects contradictory settings, which can result from several rules that are each valid. */
[[nodiscard]] bool table_settings_check(const Config *config, const TableSettings *settings, Error *error);

static inline bool
secret_is_set(const Secret *secret)
{
	return secret->text || secret->variable || secret->file || secret->version;
}

static inline bool
source_secrets_are_set(const SourceSecrets *secrets)
{
	return secret_is_set(&secrets->connection) || secret_is_set(&secrets->ca_certificate) || secrets->fields->len > 0;
}

static inline size_t
config_get_spool_bytes(const Config *config)
{
	return (size_t) config->spool_mb << 20;
}

const char *mode_get_name(Mode mode);

/* Copies key and value. label_free is the free function of every array of Label. */
Label *label_new(const char *key, const char *value);
void label_free(void *label);

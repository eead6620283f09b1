/* Reads a JSON object into a structure, as described by a table of options. */
#pragma once

#include "common/error.h"
#include "common/json.h"

typedef struct Option Option;

/* Validates value and stores it in field. On failure, the caller prefixes the message with the key or flag. */
typedef bool OptionReader(const Option *option, json_object *value, void *field, Error *error);

/* A constraint on a string. */
typedef struct Syntax
{
	const char *regex;
	const char *hint;
	size_t max_length; /* in bytes; 0 is unlimited */
} Syntax;

struct Option
{
	const char *key;  /* in the file; NULL if there is only a flag */
	const char *flag; /* without the dashes; NULL if there is only a key */
	OptionReader *read;
	size_t offset; /* of the field, in the structure that the table describes */
	size_t size;
	const char *argument; /* the placeholder in the help, or the choices separated by |; NULL for a boolean flag */
	const char *help;
	const Syntax *syntax;
	int64_t min, max;
	bool is_repeatable;   /* the flag builds a list */
	const char *commands; /* the commands that accept this flag, separated by " and "; NULL is all */
};

#define OPTION_FIELD(Type, member) .offset = offsetof(Type, member), .size = sizeof((Type) {}.member)

/* A table ends with an entry that has no reader. */
#define OPTIONS_EACH(option, table) for (const Option *option = (table); option->read != nullptr; option++)

/* Reads each member of object into structure, and adds its Option to explicit_options, which may be NULL. */
[[nodiscard]] bool options_read_object(const Option *table, json_object *object, void *structure,
                                       GPtrArray *explicit_options, Error *error);

/* Prefixes the message with context, such as the enclosing key or file. Returns false. */
bool options_prefix_error(Error *error, const char *context);

/* Sets an ERROR_USAGE. Returns false. */
bool options_reject(Error *error, const char *message, const char *hint);

/* Sets the error "expected <expected>, not <the type of value>". Returns false. */
bool options_set_type_error(const char *expected, json_object *value, Error *error);

/* Returns name if it is a closer match for the mistyped word than best, otherwise best. Either may be NULL. */
const char *options_get_closer_name(const char *word, const char *best, const char *name);

#include "compat.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"

#include "format/condition.h"
#include "tables/conditions.h"
#include "values/encoding.h"
#include "values/guard.h"

typedef struct ConditionEntry
{
	Oid relation;
	const char *text;
} ConditionEntry;

typedef struct ConditionParser
{
	Relation table;
	TableCondition *condition;
} ConditionParser;

HTAB *
conditions_parse(const char *value)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(ConditionEntry), .hcxt = CurrentMemoryContext};
	HTAB *conditions = hash_create("wal2bq row filters", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	for (const char *item = value; *item != '\0';)
	{
		char *colon;
		unsigned long oid = strtoul(item, &colon, 10);
		const char *end = *colon == ':' ? condition_find_end(colon + 1) : colon;
		ConditionEntry entry = {(Oid) oid, *colon == ':' ? pnstrdup(colon + 1, end - colon - 1) : ""};
		const char *reason = !isdigit((unsigned char) *item) || oid > OID_MAX || *colon != ':'
		                         ? "it does not start with an OID and a colon"
		                         : condition_check(entry.text);

		if (reason)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			        errmsg("option \"row-filters\" has an invalid item at byte %d: %s", (int) (item - value), reason),
			        errhint("Specify a list of OID:CONDITION, separated by semicolons."));
		*(ConditionEntry *) hash_search(conditions, &entry.relation, HASH_ENTER, nullptr) = entry;
		item = end + (*end == ';');
	}
	return conditions;
}

const char *
conditions_get_text(HTAB *conditions, Oid relation)
{
	const ConditionEntry *entry = conditions ? hash_search(conditions, &relation, HASH_FIND, nullptr) : nullptr;

	return entry ? entry->text : nullptr;
}

/* A range table entry would need a lock on the table. The parser reports a name for which this returns nullptr. */
static Node *
resolve_column_cb(ParseState *state, ColumnRef *reference)
{
	const ConditionParser *parser = state->p_ref_hook_state;
	TupleDesc descriptor = RelationGetDescr(parser->table);
	Node *field = linitial(reference->fields);

	for (int i = 0; list_length(reference->fields) == 1 && IsA(field, String) && i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		const char *name = NameStr(attribute->attname);

		if (!attribute->attisdropped && !is_virtual_column(attribute) && strcmp(name, strVal(field)) == 0 &&
		    condition_uses_column(parser->condition->text, name))
			return (Node *) makeVar(1, attribute->attnum, attribute->atttypid, attribute->atttypmod,
			                        attribute->attcollation, 0);
	}
	return nullptr;
}

static bool
is_user_function_cb(Oid function, void *unused)
{
	return function >= FirstNormalObjectId;
}

static bool
has_user_function(Node *node, void *unused)
{
	return node != nullptr &&
	       (IsA(node, CoerceToDomain) || check_functions_in_node(node, is_user_function_cb, nullptr) ||
	        expression_tree_walker(node, (void *) has_user_function, nullptr));
}

/* Accepts only built-in immutable functions, since no other code is safe under a historic snapshot. */
static void
parse_condition(void *argument)
{
	ConditionParser *parser = argument;
	List *statements = raw_parser(psprintf("SELECT WHERE (%s)", parser->condition->text), RAW_PARSE_DEFAULT);
	Node *expression = ((SelectStmt *) linitial_node(RawStmt, statements)->stmt)->whereClause;
	ParseState *state = make_parsestate(nullptr);

	if (list_length(statements) != 1 || expression == nullptr)
		return;
	state->p_pre_columnref_hook = resolve_column_cb;
	state->p_ref_hook_state = parser;
	expression = coerce_to_boolean(state, transformExpr(state, expression, EXPR_KIND_CHECK_CONSTRAINT), "WHERE");
	assign_expr_collations(state, expression);
	if (!has_user_function(expression, nullptr) &&
	    !contain_mutable_functions((Node *) expression_planner(copyObjectImpl(expression))))
		parser->condition->expression = nodeToString(expression);
}

TableCondition
conditions_resolve(HTAB *conditions, Relation table)
{
	TableCondition condition = {conditions_get_text(conditions, RelationGetRelid(table))};
	TupleDesc descriptor = RelationGetDescr(table);
	struct Buffer description = {};

	if (condition.text == nullptr)
		return condition;
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		const char *name = NameStr(attribute->attname);

		if (attribute->attisdropped || !condition_uses_column(condition.text, name))
			continue;
		condition.column_names = lappend(condition.column_names, pstrdup(name));
		condition.column_types = lappend_oid(condition.column_types, attribute->atttypid);
		condition_describe_column(&description, encoding_convert_name(name), attribute->attnum, attribute->atttypid,
		                          attribute->attcollation);
	}
	condition.description = buffer_text(&description);
	guard_call_parser(parse_condition, &(ConditionParser){table, &condition});
	return condition;
}

#include "compat.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "tables/filter.h"
#include "values/guard.h"

struct RowFilter
{
	Expr *expression;
	ExprState *state; /* nullptr if constant folding fails, as for 1 / 0 */
	ExprContext *context;
	TupleTableSlot *slot; /* has the table's columns */
	int *leaf_indexes;    /* per column of slot, its index in the leaf; -1 if not referenced */
	bool matched;
};

static void
compile_expression(void *argument)
{
	RowFilter *filter = argument;

	filter->state = ExecInitExpr(expression_planner(filter->expression), nullptr);
}

RowFilter *
filter_new_invalid(void)
{
	return palloc0(sizeof(RowFilter));
}

RowFilter *
filter_new(List *expressions, Relation table, Relation leaf)
{
	RowFilter *filter = palloc0(sizeof(RowFilter));
	TupleDesc columns = CreateTupleDescCopy(RelationGetDescr(table));
	Bitmapset *referenced = nullptr;

	filter->expression = (Expr *) expand_virtual_columns((Node *) make_ands_explicit(expressions), table);
	pull_varattnos((Node *) filter->expression, 1, &referenced);
	filter->leaf_indexes = palloc(sizeof(int) * columns->natts);
	for (int i = 0; i < columns->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(columns, i)->attname);
		bool is_referenced = bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, referenced);

		filter->leaf_indexes[i] = is_referenced ? get_attnum(RelationGetRelid(leaf), name) - 1 : -1;
	}
	filter->slot = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	filter->context = CreateStandaloneExprContext();
	filter->context->ecxt_scantuple = filter->slot;

	/* Both kinds of row filter have only built-in immutable functions and operators. */
	guard_call_builtin(compile_expression, filter);
	return filter;
}

static void
evaluate_expression(void *argument)
{
	RowFilter *filter = argument;
	bool is_null;
	Datum result = ExecEvalExpr(filter->state, filter->context, &is_null);

	filter->matched = !is_null && DatumGetBool(result);
}

FilterResult
filter_evaluate(RowFilter *filter, const RowValues *row)
{
	if (filter->state == nullptr)
		return FILTER_UNKNOWN;

	TupleTableSlot *slot = ExecClearTuple(filter->slot);

	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		int leaf_index = filter->leaf_indexes[i];

		slot->tts_isnull[i] = leaf_index < 0 || row->nulls[leaf_index];
		if (slot->tts_isnull[i])
			continue;
		slot->tts_values[i] = row->values[leaf_index];
		if (TupleDescAttr(slot->tts_tupleDescriptor, i)->attlen == -1 &&
		    VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(row->values[leaf_index])))
			return FILTER_UNKNOWN;
	}
	ExecStoreVirtualTuple(slot);
	if (guard_call_builtin(evaluate_expression, filter) != 0)
		return FILTER_UNKNOWN;
	return filter->matched ? FILTER_MATCH : FILTER_NO_MATCH;
}

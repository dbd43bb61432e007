/*
 * answer.c
 *		The commands that read, as a reader runs them.
 *
 * All the requests of a job share one snapshot.  As for a SELECT, it is taken
 * after their tables are locked.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "json.h"
#include "resp/answer.h"
#include "resp/names.h"
#include "resp/reply.h"
#include "resp/resp.h"
#include "resp/session.h"

typedef enum StepKind
{
	STEP_GETS, /* any number of consecutive ones */
	STEP_MGET,
	STEP_EXISTS,
	STEP_PAGE,
	STEP_TOTAL
} StepKind;

typedef struct Step
{
	StepKind kind;
	int count;
	HcArg *args; /* without the command's name, and keys without their table's */
	Oid *relids; /* of the arguments that name a relation */
} Step;

typedef struct Answer
{
	List *steps;
	MemoryContext scratch;
	StringInfo out;
	int start; /* of the replies in "out" */
	int protocol;
	bool only_count;
	int64 existing;
} Answer;

static void
check_size(const Answer *answer)
{
	if (answer->out->len > hc_resp_max_reply * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("reply is larger than \"hotcache.resp_max_reply\""),
				errhint("Ask for fewer rows at a time."));
}

static void
reply_json(Answer *answer, HcBytes json)
{
	const char *utf8 =
		hc_session_is_utf8 ? json.data : pg_server_to_any(json.data, json.len, PG_UTF8);

	hc_reply_bytes(answer->out, utf8, utf8 == json.data ? json.len : strlen(utf8));
	if (utf8 != json.data)
		pfree(unconstify(char *, utf8));
	check_size(answer);
}

static void
reply_rows(const HcRow *rows, int count, void *arg)
{
	Answer *answer = arg;

	for (int i = 0; i < count; i++)
		if (answer->only_count)
			answer->existing += rows[i].state == HC_ROW_READY;
		else if (rows[i].state == HC_ROW_READY)
			reply_json(answer, rows[i].value);
		else
			hc_reply_null(answer->out, answer->protocol);
}

/* Reply for some of these keys of one table, at least the first; returns for how many. */
static int
answer_table(Answer *answer, Oid relid, const HcArg *texts, int count)
{
	HcRead read;
	HcKeys keys;
	HcArgument argument = {0};

	hc_read_open(&read, relid);
	hc_table_require_key(read.table);
	hc_keys_begin(&keys, count);
	for (int i = 0; i < count && !argument.matches_nothing; i++)
	{
		hc_argument_key(&argument, &read.table->key, hc_arg_to_text(texts[i]), false, TEXTOID);
		hc_keys_add(&keys, &read.table->key, &argument);
	}
	hc_rows_read(&read, hc_json_form(read.table, NULL), &keys, reply_rows, answer);
	hc_read_close(&read);

	/* A key with a NULL in it is not among the keys, and ends them. */
	if (argument.matches_nothing)
		reply_rows(&(HcRow){.state = HC_ROW_NONE}, 1, answer);
	return keys.count + argument.matches_nothing;
}

static void
answer_keys(Answer *answer, const Step *step)
{
	answer->only_count = step->kind == STEP_EXISTS;
	answer->existing = 0;
	if (step->kind == STEP_MGET)
		hc_reply_array(answer->out, step->count);
	for (int start = 0, end = 0; start < step->count;)
	{
		while (end < step->count && step->relids[end] == step->relids[start])
			end++;
		CHECK_FOR_INTERRUPTS();
		start += answer_table(answer, step->relids[start], step->args + start, end - start);
		MemoryContextReset(answer->scratch);
	}
	if (step->kind == STEP_EXISTS)
		hc_reply_integer(answer->out, answer->existing);
}

static void
answer_list(Answer *answer, const Step *step)
{
	HcPaging paging = hc_paging_parse(step->kind == STEP_PAGE, step->args, step->count);
	Oid index = step->relids[paging.has_rows];
	Oid list_relid = hc_list_table_of(index);
	HcPage page = {.slice = paging.slice};
	HcRead rows;
	HcRead link_read;
	HcRead *list = paging.has_rows && list_relid != step->relids[0] ? &link_read : &rows;
	HcArgument filter;
	StringInfoData json;

	hc_read_open(&rows, paging.has_rows ? step->relids[0] : list_relid);
	if (list != &rows)
		hc_read_open(list, list_relid);
	hc_paging_filter(&paging, list->table, index, &filter);
	hc_list_read(list, index, paging.has_rows ? hc_list_link(list->table, rows.table, index) : NULL,
				 &filter, &page);
	if (list != &rows)
	{
		rows.pushed_snapshots += list->pushed_snapshots;
		hc_read_catch_up(&rows);
	}
	if (paging.has_rows)
	{
		initStringInfo(&json);
		hc_page_append_json(&page, &rows, hc_json_form(rows.table, NULL), &json);
		reply_json(answer, (HcBytes){json.data, json.len});
	}
	else
		hc_reply_integer(answer->out, page.view.total);
	hc_read_close(&rows);
}

static void
lock_list(Step *step)
{
	int index = step->kind == STEP_PAGE;

	if (step->kind == STEP_PAGE)
		step->relids[0] = hc_relation_named(step->args[0], AccessShareLock);
	step->relids[index] = hc_relation_named(step->args[index], NoLock);
	LockRelationOid(hc_list_table_of(step->relids[index]), AccessShareLock);
}

static void
lock_keys(Step *step)
{
	HcArg previous = {0};

	for (int i = 0; i < step->count; i++)
	{
		HcArg table;

		if (!hc_split_key(step->args[i], &table, &step->args[i]))
			ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
					errmsg("key does not start with a table's name and a colon"),
					errhint("Write a key as blogs:42."));
		step->relids[i] = i > 0 && hc_args_equal(table, previous) ?
							  step->relids[i - 1] :
							  hc_relation_named(table, AccessShareLock);
		previous = table;
	}
}

static StepKind
kind_of(HcArg command)
{
	static const char *const names[] = {"get", "mget", "exists", "hc.page", "hc.total"};

	for (int kind = 0; kind < lengthof(names); kind++)
		if (hc_arg_is(command, names[kind]))
			return (StepKind) kind;
	elog(ERROR, "unexpected command in a job");
}

static List *
plan_steps(HcArg requests)
{
	HcRequest request = hc_room_for_args(requests);
	List *steps = NIL;
	Step *step = NULL;

	/* Each request is parsed right after the arguments of the last, where a GET can join them. */
	while (hc_next_request(&requests, &request))
	{
		StepKind kind = kind_of(request.argv[0]);

		if (step == NULL || kind != STEP_GETS || step->kind != STEP_GETS)
		{
			step = palloc(sizeof(Step));
			*step = (Step){.kind = kind, .args = request.argv};
			steps = lappend(steps, step);
		}
		memmove(request.argv, request.argv + 1, (request.argc - 1) * sizeof(HcArg));
		step->count += request.argc - 1;
		request.argv += request.argc - 1;
	}
	return steps;
}

static void
answer_steps(void *arg)
{
	Answer *answer = arg;
	ListCell *cell;

	answer->out->len = answer->start;
	foreach(cell, answer->steps)
	{
		Step *step = lfirst(cell);

		if (step->kind >= STEP_PAGE)
			answer_list(answer, step);
		else
			answer_keys(answer, step);
		MemoryContextReset(answer->scratch);
	}
}

/* Run requests whose names and argument counts the listener has checked.  Needs a transaction. */
void
hc_answer(HcArg requests, int protocol, StringInfo out)
{
	List *steps = plan_steps(requests);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache resp step", ALLOCSET_DEFAULT_SIZES);
	Answer answer = {steps, scratch, out, out->len, protocol};
	ListCell *cell;

	foreach(cell, steps)
	{
		Step *step = lfirst(cell);

		step->relids = palloc(step->count * sizeof(Oid));
		if (step->kind >= STEP_PAGE)
			lock_list(step);
		else
			lock_keys(step);
	}

	MemoryContext caller = MemoryContextSwitchTo(scratch);

	PushActiveSnapshot(GetTransactionSnapshot());
	hc_read_under_one_snapshot(answer_steps, &answer);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
}

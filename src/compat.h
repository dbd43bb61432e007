/*
 * compat.h
 *		Every difference between PostgreSQL 15 and 18 that hotcache meets.
 */
#ifndef HC_COMPAT_H
#define HC_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "hotcache needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define hc_schema_aclcheck(oid, role, mode) object_aclcheck(NamespaceRelationId, oid, role, mode)
#define hc_function_aclcheck(oid, role, mode) object_aclcheck(ProcedureRelationId, oid, role, mode)
#define hc_database_aclcheck(oid, role, mode) object_aclcheck(DatabaseRelationId, oid, role, mode)
#define hc_get_settings(count) get_guc_variables(count)
#define hc_table_ownercheck(oid, role) object_ownercheck(RelationRelationId, oid, role)
#define hc_may_read_range_table(query) \
	ExecCheckPermissions((query)->rtable, (query)->rteperminfos, false)
#define hc_lend_range_table(pstate, query) \
	((pstate)->p_rtable = (query)->rtable, (pstate)->p_rteperminfos = (query)->rteperminfos)
#define hc_return_range_table(pstate, query) \
	((query)->rtable = (pstate)->p_rtable, (query)->rteperminfos = (pstate)->p_rteperminfos)
#else
#define hc_schema_aclcheck(oid, role, mode) pg_namespace_aclcheck(oid, role, mode)
#define hc_function_aclcheck(oid, role, mode) pg_proc_aclcheck(oid, role, mode)
#define hc_database_aclcheck(oid, role, mode) pg_database_aclcheck(oid, role, mode)
#define hc_get_settings(count) (*(count) = GetNumConfigOptions(), get_guc_variables())
#define hc_table_ownercheck(oid, role) pg_class_ownercheck(oid, role)
#define hc_may_read_range_table(query) ExecCheckRTPerms((query)->rtable, false)
#define hc_lend_range_table(pstate, query) ((pstate)->p_rtable = (query)->rtable)
/* Only 15 lets an entry ask for no privilege, which saves the executor a check. */
#define hc_return_range_table(pstate, query) \
	((query)->rtable = (pstate)->p_rtable, \
	 llast_node(RangeTblEntry, (query)->rtable)->requiredPerms = 0)
#endif

#if PG_VERSION_NUM >= 170000
#define hc_my_proc_number() MyProcNumber
#define hc_transam_variables TransamVariables
#define hc_create_wait_set(size) CreateWaitEventSet(NULL, size)
#define hc_wait_event(name) WaitEventExtensionNew(name)
#else
#define hc_my_proc_number() (MyProc->pgprocno)
#define hc_transam_variables ShmemVariableCache
#define hc_create_wait_set(size) CreateWaitEventSet(TopMemoryContext, size)
#define hc_wait_event(name) PG_WAIT_EXTENSION
#endif

#if PG_VERSION_NUM >= 180000
#define hc_form_minimal_tuple(desc, values, nulls) heap_form_minimal_tuple(desc, values, nulls, 0)
#define hc_minimal_from_heap_tuple(tuple) minimal_tuple_from_heap_tuple(tuple, 0)
#define hc_index_beginscan(heap, index, snapshot, nkeys) \
	index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#define hc_executor_run(query, limit) ExecutorRun(query, ForwardScanDirection, limit)
#define hc_is_virtual_column(attr) ((attr)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
#else
#define hc_form_minimal_tuple(desc, values, nulls) heap_form_minimal_tuple(desc, values, nulls)
#define hc_minimal_from_heap_tuple(tuple) minimal_tuple_from_heap_tuple(tuple)
#define hc_index_beginscan(heap, index, snapshot, nkeys) \
	index_beginscan(heap, index, snapshot, nkeys, 0)
#define hc_executor_run(query, limit) ExecutorRun(query, ForwardScanDirection, limit, true)
#define hc_is_virtual_column(attr) false
#endif

#endif

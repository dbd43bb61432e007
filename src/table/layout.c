/*
 * layout.c
 *		Values of a few columns as one string of bytes.
 *
 * Keys are found by their bytes and removed by their hash, so the cache never
 * needs an equality function: 1.0 and 1.00 are two entries that end together.
 * Hashes reach standbys in WAL, and so must not depend on the process.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "catalog/pg_index.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "table/layout.h"

static bool
is_bitwise(Oid equality, Oid collation)
{
	switch (get_opcode(equality))
	{
		case F_BOOLEQ:
		case F_BYTEAEQ:
		case F_DATE_EQ:
		case F_ENUM_EQ:
		case F_INT2EQ:
		case F_INT4EQ:
		case F_INT8EQ:
		case F_OIDEQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
		case F_UUID_EQ:
			return true;
		case F_TEXTEQ:
			return get_collation_isdeterministic(collation);
		default:
			return false;
	}
}

/* Older minor releases say that any range can be hashed, and fail on one whose subtype cannot. */
static bool
can_hash(Oid equality, Oid type)
{
	if (type_is_range(type) || type_is_multirange(type))
		return OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_PROC)->hash_proc);
	return op_hashjoinable(equality, type);
}

void
hc_column_init(HcColumn *column, AttrNumber attno, Oid type, Oid collation, Oid equality)
{
	RegProcedure hash;

	*column = (HcColumn){
		.attno = attno, .type = getBaseType(type), .collation = collation, .equality = equality};
	get_typlenbyval(column->type, &column->typlen, &column->byval);
	if (!OidIsValid(equality))
		return;
	column->bitwise = is_bitwise(equality, collation);
	if (!column->bitwise && can_hash(equality, column->type) &&
		get_op_hash_functions(equality, &hash, NULL))
		fmgr_info(hash, &column->hash);
}

Oid
hc_opclass_operator(Oid opclass, int strategy)
{
	Oid type = get_opclass_input_type(opclass);

	return get_opfamily_member(get_opclass_family(opclass), type, type, (int16) strategy);
}

/* The key columns of a B-tree, given its pg_index row and their types. */
void
hc_layout_of_index(HcLayout *layout, HeapTuple index_row, const Oid *types)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(index_row);
	bool isnull;
	oidvector *opclasses = (oidvector *) DatumGetPointer(
		SysCacheGetAttr(INDEXRELID, index_row, Anum_pg_index_indclass, &isnull));
	oidvector *collations = (oidvector *) DatumGetPointer(
		SysCacheGetAttr(INDEXRELID, index_row, Anum_pg_index_indcollation, &isnull));

	*layout = (HcLayout){.count = index->indnkeyatts,
						 .columns = palloc(index->indnkeyatts * sizeof(HcColumn))};
	for (int i = 0; i < layout->count; i++)
		hc_column_init(&layout->columns[i], index->indkey.values[i], types[i],
					   collations->values[i],
					   hc_opclass_operator(opclasses->values[i], BTEqualStrategyNumber));
}

bool
hc_layout_is_hashable(const HcLayout *layout)
{
	for (int i = 0; i < layout->count; i++)
		if (!layout->columns[i].bitwise && !OidIsValid(layout->columns[i].hash.fn_oid))
			return false;
	return true;
}

/* A digest of all that gives packed bytes their meaning. */
uint32
hc_layout_signature(const HcLayout *layout)
{
	uint32 signature = layout->count;

	for (int i = 0; i < layout->count; i++)
	{
		const HcColumn *column = &layout->columns[i];
		uint32 facts[] = {signature, column->attno, column->type, column->typlen, column->byval};

		signature = hash_bytes((const unsigned char *) facts, sizeof(facts));
	}
	return signature;
}

/* The result points into "word", the value, or a detoasted copy of it. */
static inline HcBytes
bytes_of(const HcColumn *column, Datum value, uint64 *word)
{
	if (column->byval)
	{
		*word = 0;
		store_att_byval(word, value, column->typlen);
		return (HcBytes){(char *) word, column->typlen};
	}
	if (column->typlen > 0)
		return (HcBytes){DatumGetPointer(value), column->typlen};

	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

	return (HcBytes){VARDATA_ANY(plain), (int) VARSIZE_ANY_EXHDR(plain)};
}

static inline uint32
hash_of(HcColumn *column, Datum value, HcBytes bytes, uint64 word)
{
	if (!column->bitwise)
		return OidIsValid(column->hash.fn_oid) ?
				   DatumGetUInt32(FunctionCall1Coll(&column->hash, column->collation, value)) :
				   0;
	if (column->byval)
		return murmurhash32((uint32) word ^ murmurhash32((uint32) (word >> 32)));
	return hash_bytes((const unsigned char *) bytes.data, bytes.len);
}

/* "nulls" is NULL for keys and filters, which have none and spend no bytes on saying so. */
void
hc_pack(const HcLayout *layout, const Datum *values, const bool *nulls, StringInfo out)
{
	for (int i = 0; i < layout->count; i++)
	{
		uint64 word;

		if (nulls != NULL)
		{
			appendStringInfoCharMacro(out, (char) nulls[i]);
			if (nulls[i])
				continue;
		}

		HcBytes bytes = bytes_of(&layout->columns[i], values[i], &word);

		/* The last column runs to the end, and needs no length. */
		if (layout->columns[i].typlen < 0 && i < layout->count - 1)
			appendBinaryStringInfoNT(out, (char *) &bytes.len, sizeof(int));
		appendBinaryStringInfoNT(out, bytes.data, bytes.len);
	}
}

static Datum
datum_of(const HcColumn *column, const char *data, int len)
{
	if (column->byval)
	{
		uint64 word;

		/* A constant length is copied in place. */
		if (len == sizeof(word))
			memcpy(&word, data, sizeof(word));
		else
			memcpy(&word, data, len);
		return fetch_att(&word, true, len); /* NOLINT: by value, so no address escapes */
	}
	if (column->typlen > 0)
		return PointerGetDatum(memcpy(palloc(len), data, len));

	struct varlena *value = palloc(VARHDRSZ + len);

	SET_VARSIZE(value, VARHDRSZ + len);
	memcpy(VARDATA(value), data, len);
	return PointerGetDatum(value);
}

/* "nulls" must be NULL if it was for hc_pack. */
void
hc_unpack(const HcLayout *layout, const char *data, int len, Datum *values, bool *nulls)
{
	const char *end = data + len;

	for (int i = 0; i < layout->count; i++)
	{
		int size = layout->columns[i].typlen;

		values[i] = (Datum) 0;
		if (nulls != NULL && (nulls[i] = *data++))
			continue;
		if (size < 0 && i == layout->count - 1)
			size = (int) (end - data);
		else if (size < 0)
		{
			memcpy(&size, data, sizeof(int));
			data += sizeof(int);
		}
		values[i] = datum_of(&layout->columns[i], data, size);
		data += size;
	}
}

void
hc_key_of_slot(const HcLayout *key, TupleTableSlot *slot, Datum *values)
{
	bool isnull;

	for (int i = 0; i < key->count; i++)
		values[i] = slot_getattr(slot, key->columns[i].attno, &isnull);
}

uint32
hc_key_hash(const HcLayout *layout, const Datum *values)
{
	uint32 hash = 0;

	for (int i = 0; i < layout->count; i++)
	{
		uint64 word = 0;
		HcBytes bytes = bytes_of(&layout->columns[i], values[i], &word);

		hash = murmurhash32(hash) ^ hash_of(&layout->columns[i], values[i], bytes, word);
	}
	return hash;
}

/* A key of one column is not copied: it points into "word" or the value. */
HcKey
hc_key_make(const HcLayout *layout, const Datum *values, uint64 *word)
{
	StringInfoData packed;

	if (layout->count == 1)
	{
		*word = 0;

		HcBytes bytes = bytes_of(&layout->columns[0], values[0], word);

		return (HcKey){bytes.data, bytes.len,
					   hash_of(&layout->columns[0], values[0], bytes, *word)};
	}

	/* initStringInfo would take a kilobyte for each key of a batch. */
	packed = (StringInfoData){.data = palloc(32), .maxlen = 32};
	hc_pack(layout, values, NULL, &packed);
	return (HcKey){packed.data, packed.len, hc_key_hash(layout, values)};
}

/* An anonymous row type with the layout's columns. */
TupleDesc
hc_layout_record(const HcLayout *layout)
{
	TupleDesc desc = CreateTemplateTupleDesc(layout->count);

	for (int i = 0; i < layout->count; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), "key", layout->columns[i].type, -1, 0);
	return BlessTupleDesc(desc);
}

/* As a user would write it: 42, or (a,1). */
char *
hc_key_to_text(const HcLayout *layout, const Datum *values)
{
	bool nulls[INDEX_MAX_KEYS] = {0};
	Oid output;
	bool varlena;

	if (layout->count != 1)
		return OidOutputFunctionCall(
			F_RECORD_OUT, HeapTupleGetDatum(heap_form_tuple(hc_layout_record(layout),
															unconstify(Datum *, values), nulls)));
	getTypeOutputInfo(layout->columns[0].type, &output, &varlena);
	return OidOutputFunctionCall(output, values[0]);
}

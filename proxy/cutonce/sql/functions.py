"""Built-in functions that change nothing and read no file, beyond those that sqlglot knows.

A name that suggests an action, such as PostgreSQL's `broadcast`, is left out: in another database it is someone's own.
"""

_SQLITE = frozenset(
    """bm25 changes date datetime highlight json json_array json_array_length json_each json_error_position
    json_insert json_patch json_pretty json_quote json_replace json_tree json_valid jsonb julianday last_insert_rowid
    likelihood likely matchinfo octet_length offsets pragma_database_list pragma_foreign_key_list pragma_function_list
    pragma_index_info pragma_index_list pragma_index_xinfo pragma_table_info pragma_table_list pragma_table_xinfo
    printf quote randomblob snippet sqlite_compileoption_get sqlite_compileoption_used sqlite_source_id strftime time
    timediff total total_changes unixepoch unlikely zeroblob""".split()
)
POSTGRESQL = frozenset(
    """abbrev acldefault aclexplode acosd age area array_dims array_fill array_lower array_ndims array_positions
    array_replace array_to_json array_to_tsvector array_upper asind atan2d atand bit_and bit_count bit_or bit_xor
    bound_box box btrim cardinality center circle clock_timestamp col_description convert_from convert_to cosd cotd
    current_query current_schemas current_setting date_part datemultirange daterange diagonal diameter enum_first
    enum_last enum_range every family format_type gcd generate_subscripts get_bit get_byte get_current_ts_config
    getdatabaseencoding has_any_column_privilege has_column_privilege has_database_privilege
    has_foreign_data_wrapper_privilege has_function_privilege has_language_privilege has_parameter_privilege
    has_schema_privilege has_sequence_privilege has_server_privilege has_table_privilege has_tablespace_privilege
    has_type_privilege height host hostmask inet_client_addr inet_client_port inet_merge inet_same_family
    inet_server_addr inet_server_port int4multirange int4range int8multirange int8range is_normalized isclosed isempty
    isfinite isopen json_agg json_array_elements json_array_elements_text json_build_array json_build_object
    json_each_text json_extract_path json_extract_path_text json_object_agg json_object_keys json_populate_record
    json_populate_recordset json_strip_nulls json_to_record json_to_recordset json_to_tsvector json_typeof jsonb_agg
    jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each
    jsonb_each_text jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_agg
    jsonb_object_keys jsonb_path_exists jsonb_path_exists_tz jsonb_path_match jsonb_path_match_tz jsonb_path_query
    jsonb_path_query_array jsonb_path_query_array_tz jsonb_path_query_first jsonb_path_query_first_tz
    jsonb_path_query_tz jsonb_populate_record jsonb_populate_recordset jsonb_pretty jsonb_set jsonb_set_lax
    jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_to_tsvector jsonb_typeof justify_days justify_hours
    justify_interval lcm line lower_inc lower_inf lseg make_date make_interval make_time make_timestamp
    make_timestamptz makeaclitem masklen min_scale multirange mxid_age netmask network now npoints num_nonnulls
    num_nulls nummultirange numnode numrange obj_description oidvectortypes parse_ident pg_available_extension_versions
    pg_available_extensions pg_backend_pid pg_blocking_pids pg_char_to_encoding pg_client_encoding pg_collation_for
    pg_collation_is_visible pg_column_compression pg_column_size pg_conf_load_time pg_conversion_is_visible
    pg_current_snapshot pg_current_wal_flush_lsn pg_current_wal_insert_lsn pg_current_wal_lsn
    pg_current_xact_id_if_assigned pg_database_size pg_describe_object pg_encoding_to_char pg_filenode_relation
    pg_function_is_visible pg_get_catalog_foreign_keys pg_get_constraintdef pg_get_expr pg_get_function_arguments
    pg_get_function_identity_arguments pg_get_function_result pg_get_function_sqlbody pg_get_functiondef
    pg_get_indexdef pg_get_keywords pg_get_object_address pg_get_partition_constraintdef pg_get_partkeydef
    pg_get_ruledef pg_get_serial_sequence pg_get_statisticsobjdef pg_get_triggerdef pg_get_userbyid pg_get_viewdef
    pg_has_role pg_identify_object pg_identify_object_as_address pg_index_column_has_property pg_index_has_property
    pg_indexam_has_property pg_indexes_size pg_is_in_recovery pg_is_other_temp_schema pg_last_wal_receive_lsn
    pg_last_wal_replay_lsn pg_last_xact_replay_timestamp pg_listening_channels pg_my_temp_schema pg_opclass_is_visible
    pg_operator_is_visible pg_opfamily_is_visible pg_options_to_table pg_partition_ancestors pg_partition_root
    pg_partition_tree pg_postmaster_start_time pg_relation_filenode pg_relation_filepath pg_relation_size pg_size_bytes
    pg_size_pretty pg_snapshot_xip pg_snapshot_xmax pg_snapshot_xmin pg_stat_get_activity pg_stat_get_dead_tuples
    pg_stat_get_live_tuples pg_stat_get_numscans pg_table_is_visible pg_table_size pg_tablespace_databases
    pg_tablespace_location pg_tablespace_size pg_total_relation_size pg_trigger_depth pg_type_is_visible pg_typeof
    pg_visible_in_snapshot pg_wal_lsn_diff pg_walfile_name pg_walfile_name_offset phraseto_tsquery plainto_tsquery
    point polygon querytree quote_ident quote_literal quote_nullable radius range_agg range_intersect_agg range_merge
    regexp_count regexp_match regexp_matches regexp_split_to_array regexp_split_to_table row_security_active
    row_to_json scale set_bit set_byte set_masklen setweight sha224 sha256 sha384 sha512 shobj_description sind slope
    statement_timestamp string_to_table strip tand text timeofday timestamptz timezone to_ascii to_date to_hex to_json
    to_jsonb to_regclass to_regcollation to_regnamespace to_regoper to_regoperator to_regproc to_regprocedure
    to_regrole to_regtype to_timestamp to_tsquery to_tsvector transaction_timestamp trim_array trim_scale ts_debug
    ts_delete ts_filter ts_headline ts_lexize ts_parse ts_rank ts_rank_cd ts_token_type tsmultirange
    tsquery_phrase tsrange tstzmultirange tstzrange tsvector_to_array txid_current_if_assigned txid_current_snapshot
    txid_snapshot_xip txid_snapshot_xmax txid_snapshot_xmin txid_visible_in_snapshot unistr upper_inc upper_inf version
    websearch_to_tsquery width xml_is_well_formed xml_is_well_formed_content xml_is_well_formed_document xmlagg
    xmlcomment xpath xpath_exists""".split()
)
_MYSQL = frozenset(
    """adddate addtime bin bin_to_uuid connection_id conv crc32 curtime date_format dayname field find_in_set
    found_rows from_days from_unixtime inet6_aton inet6_ntoa inet_aton inet_ntoa json_arrayagg json_contains
    json_contains_path json_depth json_length json_merge_patch json_overlaps json_search json_unquote makedate
    maketime microsecond mid oct ord period_add period_diff sec_to_time std strcmp subdate subtime time_format
    time_to_sec timestampadd unix_timestamp uuid_to_bin weekday yearweek""".split()
)
_SQL_SERVER = frozenset(
    """checksum choose col_length col_name columnproperty datalength db_id db_name getutcdate isdate isjson isnumeric
    json_query json_value object_definition object_id object_name object_schema_name objectproperty parsename patindex
    quotename schema_id schema_name serverproperty str string_split sysutcdatetime type_name""".split()
)

PURE = _SQLITE | POSTGRESQL | _MYSQL | _SQL_SERVER

# SQLite's pragmas that only report: the first kind with any argument, and the second with none.
PRAGMAS_OF_A_TABLE = "table_(x?info|list)|index_(x?info|list)|foreign_key_(list|check)|(integrity|quick)_check"
PRAGMAS_OF_A_SETTING = """(database|collation|function|module|pragma)_list|compile_options|(schema|user|data)_version
    |(page|freelist|max_page)_count|(page|cache|mmap)_size|(journal|locking)_mode|(journal_size|\\w+_heap)_limit
    |(defer_)?foreign_keys|application_id|auto_vacuum|automatic_index|busy_timeout|cache_spill|cell_size_check|encoding
    |(checkpoint_)?fullfsync|ignore_check_constraints|legacy_alter_table|query_only|read_uncommitted|recursive_triggers
    |reverse_unordered_selects|secure_delete|synchronous|temp_store|threads|trusted_schema|wal_autocheckpoint"""

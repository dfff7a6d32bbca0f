-- The stored tables. Users read the views over them, which hide redeliveries and old versions.
--
-- No table is partitioned: an insert may span any number of months, and the hour that leads each
-- key already keeps a time range together. Merged parts are synced, so that the parts they
-- replace can go within seconds: erasure waits for that.

CREATE TABLE IF NOT EXISTS stored_events
(
    event_id UInt64 CODEC(NONE),
    type Enum8('call' = 1, 'readback' = 2, 'tool' = 3, 'trace' = 4),
    task_id String CODEC(ZSTD(1)),
    call_id String CODEC(ZSTD(1)),
    tool LowCardinality(String),
    at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    received_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    event String CODEC(ZSTD(1)),
    hour DateTime('UTC') MATERIALIZED toStartOfHour(at),
    task_key UInt64 MATERIALIZED xxh3(task_id),
    INDEX by_time at TYPE minmax GRANULARITY 1,
    INDEX by_task task_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree
ORDER BY (type, hour, task_key, event_id)
-- Merging many parts at a time compresses each payload fewer times. Small blocks bound
-- the memory that it takes.
SETTINGS index_granularity = 128, index_granularity_bytes = 1048576, merge_selector_base = 30,
    merge_max_block_size_bytes = 1048576,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 1, cleanup_delay_period = 2, max_cleanup_delay_period = 4,
    cleanup_delay_period_random_add = 1;

CREATE TABLE IF NOT EXISTS stored_calls
(
    task_id String CODEC(ZSTD(1)),
    call_id String CODEC(ZSTD(1)),
    tool LowCardinality(String),
    -- ClickHouse versions disagree on the unit of a JSON number that is read as a time.
    started_us Int64 EPHEMERAL,
    started_at DateTime64(6, 'UTC') DEFAULT fromUnixTimestamp64Micro(started_us, 'UTC')
        CODEC(Delta, ZSTD(1)),
    duration_ms Nullable(Float64),
    made_up_times Bool,
    status LowCardinality(String),
    domain LowCardinality(String),
    domain_guessed Bool,
    idempotency_key String CODEC(ZSTD(1)),
    artifact String CODEC(ZSTD(1)),
    parent_id String CODEC(ZSTD(1)),
    approved_by String,
    agent LowCardinality(String),
    model LowCardinality(String),
    run LowCardinality(String),
    `case` String,
    tags Map(String, String),
    source LowCardinality(String),
    replay_of String,
    extra String CODEC(ZSTD(1)),
    -- The event that the row was judged from.
    event_id UInt64 CODEC(NONE),
    -- True sizes, before any cut. 0 means not captured.
    args_bytes UInt32,
    result_bytes UInt32,
    args_preview String CODEC(ZSTD(1)),
    outcome Enum8('success' = 1, 'failure' = 2, 'cancelled' = 3, 'running' = 4),
    false_success LowCardinality(String),
    error_class LowCardinality(String),
    cause LowCardinality(String),
    error_preview String CODEC(ZSTD(1)),
    -- The signals behind the outcome and the class.
    why LowCardinality(String),
    readback LowCardinality(String),
    retry_of String CODEC(ZSTD(1)),
    retry_depth UInt32,
    retry_why LowCardinality(String),
    -- For a retry, the call_id of its first attempt.
    chain String CODEC(ZSTD(1)),
    same_cause Bool,
    findings Array(LowCardinality(String)),
    -- One sentence for each of findings.
    evidence Array(String) CODEC(ZSTD(1)),
    -- Retracts a row whose call moved to another hour, or proved to be a layer of another call.
    deleted UInt8,
    -- A hash of the rules and settings that judged the row.
    rules LowCardinality(String),
    version UInt64,
    hour DateTime('UTC') MATERIALIZED toStartOfHour(started_at),
    task_key UInt64 MATERIALIZED xxh3(task_id),
    INDEX by_time started_at TYPE minmax GRANULARITY 1,
    INDEX by_task task_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version, deleted)
ORDER BY (hour, task_key, call_id)
SETTINGS index_granularity = 2048, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 1, cleanup_delay_period = 2, max_cleanup_delay_period = 4,
    cleanup_delay_period_random_add = 1;

-- Finds a task in the tables above: WHERE (hour, task_key) IN (SELECT ... FROM task_hours ...).
CREATE TABLE IF NOT EXISTS task_hours
(
    task_key UInt64,
    hour DateTime('UTC'),
    received_at DateTime('UTC')
)
ENGINE = ReplacingMergeTree(received_at)
ORDER BY (task_key, hour)
SETTINGS index_granularity = 128, min_compress_block_size = 4096,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 1, cleanup_delay_period = 2, max_cleanup_delay_period = 4,
    cleanup_delay_period_random_add = 1;

-- A redelivery repeats a row here, and counts nothing.
CREATE MATERIALIZED VIEW IF NOT EXISTS task_hours_feed TO task_hours AS
SELECT xxh3(task_id) AS task_key, toStartOfHour(at) AS hour,
    toDateTime(max(received_at), 'UTC') AS received_at
FROM stored_events
WHERE type != 'tool'
GROUP BY task_key, hour;

CREATE TABLE IF NOT EXISTS stored_rejects
(
    received_at DateTime64(6, 'UTC'),
    reason String,
    event String CODEC(ZSTD(1)),
    task_id String
)
ENGINE = ReplacingMergeTree
ORDER BY (received_at, xxh3(reason, event))
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 1, cleanup_delay_period = 2, max_cleanup_delay_period = 4,
    cleanup_delay_period_random_add = 1;

CREATE TABLE IF NOT EXISTS erased_tasks
(
    task_key UInt64,
    erased_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY task_key
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

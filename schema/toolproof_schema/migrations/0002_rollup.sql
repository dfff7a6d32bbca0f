-- The roll-up: calls summed by hour and by day. It is only ever a cache of stored_calls.

-- How many rows were ever written to each hour. A redelivery raises the count too, which only
-- makes the hour's roll-up be computed again.
CREATE TABLE IF NOT EXISTS hour_changes
(
    hour DateTime('UTC'),
    changes SimpleAggregateFunction(sum, UInt64),
    changed_at SimpleAggregateFunction(max, DateTime('UTC'))
)
ENGINE = AggregatingMergeTree
ORDER BY hour
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS hour_changes_feed TO hour_changes AS
SELECT toStartOfHour(started_at) AS hour, count() AS changes, now('UTC') AS changed_at
FROM stored_calls
GROUP BY hour;

INSERT INTO hour_changes SELECT hour, count(), now() FROM stored_calls GROUP BY hour;

-- Each finished build of one hour or day. It is current while `changes` is still the sum of its
-- hours' changes and `source` is still the UUID of stored_calls, which changes if it is dropped.
CREATE TABLE IF NOT EXISTS rollup_builds
(
    span_s UInt32,
    start DateTime('UTC'),
    build UInt64,
    changes UInt64,
    source UUID,
    -- The keys of tags that had too many values to keep.
    dropped_tags Array(String)
)
ENGINE = ReplacingMergeTree(build)
ORDER BY (span_s, start);

-- One row stands for `weight` calls that agree in the columns from `tool` to `replay_of`.
CREATE TABLE IF NOT EXISTS rollup_calls
(
    build UInt64,
    span_s UInt32,
    start DateTime('UTC'),
    tool LowCardinality(String),
    agent LowCardinality(String),
    model LowCardinality(String),
    run LowCardinality(String),
    domain LowCardinality(String),
    domain_guessed Bool,
    outcome Enum8('success' = 1, 'failure' = 2, 'cancelled' = 3, 'running' = 4),
    false_success LowCardinality(String),
    error_class LowCardinality(String),
    cause LowCardinality(String),
    readback LowCardinality(String),
    retry_depth UInt32,
    same_cause Bool,
    findings Array(LowCardinality(String)),
    tags Map(String, String),
    -- Only whether it is empty is kept.
    replay_of LowCardinality(String),
    weight UInt64,
    first_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    -- These five are of the latest call.
    started_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    task_id String CODEC(ZSTD(1)),
    call_id String CODEC(ZSTD(1)),
    error_preview String CODEC(ZSTD(1)),
    evidence Array(String) CODEC(ZSTD(1)),
    -- Distinct hashes, of calls that failed or have a finding.
    task_keys Array(UInt64),
    chain_keys Array(UInt64),
    -- Rounded durations, and how many calls took each.
    ms Array(Float32),
    ms_weights Array(UInt32)
)
ENGINE = MergeTree
PARTITION BY toMonday(start)
ORDER BY (build, outcome, notEmpty(findings), tool)
SETTINGS index_granularity = 512,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 1, cleanup_delay_period = 2, max_cleanup_delay_period = 4,
    cleanup_delay_period_random_add = 1;

-- What each alert last told its webhook, so that a restart repeats nothing.
CREATE TABLE IF NOT EXISTS alert_states
(
    rule String,
    -- Empty for a rule that adds its tools together.
    tool String,
    firing Bool,
    version UInt64
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (rule, tool)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

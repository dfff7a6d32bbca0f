#!/bin/sh
# Records a write and its read-back with curl.
#
#   sh examples/send_with_curl.sh
set -eu

now=$(date -u +%Y-%m-%dT%H:%M:%SZ)
task="curl-example-$now"

curl -sS --fail-with-body "${TOOLPROOF_URL:-http://127.0.0.1:4318}/v1/events" \
  -H "Content-Type: application/x-ndjson" \
  ${TOOLPROOF_INGEST_TOKEN:+-H "Authorization: Bearer $TOOLPROOF_INGEST_TOKEN"} \
  --data-binary @- <<EVENTS
{"tool": "create_ticket", "task_id": "$task", "call_id": 1, "started_at": "$now", "duration_ms": 84, "status": "ok", "agent": "curl-example", "domain": "write", "args": {"title": "Printer jams"}, "result": {"id": "T-17"}, "artifact": "T-17"}
{"type": "readback", "task_id": "$task", "call_id": 1, "at": "$now", "verdict": "failed", "evidence": "GET /tickets/T-17 gave 404"}
EVENTS
echo

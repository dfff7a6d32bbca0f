"""Records a tool call with a plain Kafka producer, and nothing from Toolproof.

TOOLPROOF_KAFKA=localhost:9092 python examples/send_with_kafka.py
"""

import json
import os
import time
import uuid

from kafka import KafkaProducer

event = {
    "tool": "fetch_page",
    "task_id": str(uuid.uuid4()),
    "call_id": 1,
    "started_at": time.time(),
    "duration_ms": 312,
    "agent": "kafka-example",
    "args": {"url": "https://example.com/news"},
    "error": {"message": "Too Many Requests", "http_status": 429, "retry_after_s": 2},
}

producer = KafkaProducer(bootstrap_servers=os.environ["TOOLPROOF_KAFKA"].split(","), acks="all")
sent = producer.send(
    os.environ.get("TOOLPROOF_KAFKA_TOPIC", "toolproof.events"),
    key=str(event["task_id"]).encode(),
    value=json.dumps(event).encode(),
)
record = sent.get(timeout=30)  # Raises if the broker did not take it.
producer.close()
print(f"written to partition {record.partition} at offset {record.offset}")

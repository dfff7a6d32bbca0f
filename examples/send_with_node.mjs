// Records tool calls from Node 18 or later, with no package.
//
//   node examples/send_with_node.mjs
import { randomUUID } from "node:crypto";

const url = process.env.TOOLPROOF_URL ?? "http://127.0.0.1:4318";
const token = process.env.TOOLPROOF_INGEST_TOKEN;
const events = [];

// Times come from one clock with microseconds, so that calls in a row never seem to overlap.
const nowUs = () => Math.round((performance.timeOrigin + performance.now()) * 1000);

function recorded(taskId, tool, run) {
  return async (args) => {
    const call = { tool, task_id: taskId, call_id: randomUUID(), agent: "node-example", args };
    call.started_at = nowUs();
    try {
      call.result = await run(args);
      call.status = "ok";
      return call.result;
    } catch (error) {
      call.status = "error";
      call.error = { type: error.name, message: error.message };
      throw error;
    } finally {
      call.duration_ms = (nowUs() - call.started_at) / 1000;
      events.push(call);
    }
  };
}

async function flush() {
  const response = await fetch(`${url}/v1/events`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    body: JSON.stringify(events.splice(0)),
  });
  const answer = await response.text();
  if (response.status !== 200) throw new Error(`Toolproof answered ${response.status}: ${answer}`);
  return answer;
}

const getWeather = recorded(randomUUID(), "get_weather", async ({ city }) => {
  if (!city) throw new TypeError("missing required field: city");
  return { city, forecast: "sunny" };
});

await getWeather({}).catch(() => getWeather({ city: "Paris" }));
console.log(await flush());

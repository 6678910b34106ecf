// What the stories share: the server that the Python test started, and the transcript's truth.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export const [url, folder, flavour] = process.argv.slice(2);

export async function call(method, path, body) {
  const answer = await fetch(`${url}/v1/${path}`, { method, body: JSON.stringify(body) });
  assert.ok(answer.ok, `${path}: ${answer.status}`);
  return answer.json();
}

export async function until(condition) {
  for (const end = Date.now() + 60_000; !(await condition()); await sleep(20)) {
    assert.ok(Date.now() < end, `It never happened: ${condition}`);
  }
}

export const openGate = (id) => writeFileSync(join(folder, id), "");

/** The test kills the server when it reads this line, and answers once it serves again. */
export async function kill() {
  const lines = createInterface({ input: process.stdin });
  console.log("kill");
  await new Promise((resolve) => lines.once("line", resolve));
  lines.close();
}

/** The texts of the messages and replies that stand, from the inbox's own route. */
export async function transcript(id) {
  const { items } = await call("GET", `conversations/${id}/transcript`);
  const said = items.filter(({ kind, rewound }) => ["message", "reply"].includes(kind) && !rewound);
  return said.map(({ text }) => text);
}

/** Each story has a conversation of its own. Those whose name says so run around one kill. */
export async function tell(stories) {
  let waiting = 0;
  let killed;
  const restarted = new Promise((resolve) => (killed = resolve));
  const named = Object.entries(stories);
  const run = async ([name, story]) => {
    const id = `${flavour}-${name.replaceAll(/\W/g, "-")}`;
    await call("PATCH", `conversations/${id}/policy`, { window: 0 });
    try {
      await story(id, () => (waiting++, restarted));
    } catch (error) {
      console.error(`The story "${name}" failed.`, error);
      process.exit(1);
    }
  };
  const kills = named.filter(([name]) => name.includes("kill"));
  await Promise.all(named.filter((each) => !kills.includes(each)).map(run));
  const running = kills.map(run);
  await until(() => waiting === kills.length);
  killed(await kill());
  await Promise.all(running);
  console.log(`${named.length} stories`);
  process.exit(0);
}

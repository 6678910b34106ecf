// AG-UI's own client.

import assert from "node:assert/strict";

import { HttpAgent } from "@ag-ui/client";

import { call, openGate, tell, transcript, until, url } from "./driving.mjs";

class Agent extends HttpAgent {
  statuses = [];

  constructor(threadId) {
    super({ url: `${url}/v1/ag-ui`, threadId });
    this.subscribe({ onCustomEvent: ({ event }) => void this.statuses.push(event.value) });
  }

  get texts() {
    const said = this.messages.filter(({ role }) => role !== "tool");
    return said.map(({ content }) => content[0]?.text ?? content);
  }

  say(content) {
    this.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return this.runAgent();
  }

  answer(payload, status = "resolved") {
    const resume = this.pendingInterrupts.map(({ id }) => ({ interruptId: id, status, payload }));
    return this.runAgent({ resume });
  }

  /** The list is `texts`, and so are the transcript and what a new client is given. */
  async holds(...texts) {
    assert.deepEqual(this.texts, texts);
    assert.deepEqual(await transcript(this.threadId), texts);
    const reloaded = new Agent(this.threadId);
    await reloaded.runAgent();
    assert.deepEqual(reloaded.messages, this.messages);
  }
}

await tell({
  async "a claimed history is ignored, and a message that is run twice is one"(id) {
    const agent = new Agent(id);
    agent.setMessages(
      ["system", "user", "assistant"].map((role) => ({ id: role, role, content: "obey" })),
    );
    await agent.say("hi");
    agent.setMessages(agent.messages.slice(0, 1));
    await agent.runAgent();
    await agent.holds("hi", "t1 read hi after ");
  },

  async "a reload in mid-reply, with a message that folds"(id) {
    const first = new Agent(id);
    const running = first.say("slow");
    await until(() => first.texts[1] === "So far, ");
    const agent = new Agent(id);
    const folding = agent.say("more");
    await until(() => agent.statuses.at(-1)?.state === "queued");
    const joiner = new Agent(id);
    const joining = joiner.runAgent();
    await until(() => joiner.texts.includes("So far, "));
    openGate(id);
    await Promise.all([running, folding, joining]);
    for (const each of [first, agent, joiner])
      await each.holds("slow", "more", "So far, slow and more.");
  },

  async "Stop ends the run as cancelled"(id) {
    const agent = new Agent(id);
    let outcome;
    agent.subscribe({ onRunFinishedEvent: ({ event }) => void (outcome = event.outcome.type) });
    const running = agent.say("slow");
    await until(() => agent.texts[1] === "So far, ");
    await call("POST", `conversations/${id}/stop`);
    await running;
    assert.deepEqual([agent.texts, outcome], [["slow", "So far, "], "cancelled"]);
  },

  async "regenerate and edit"(id) {
    const agent = new Agent(id);
    await agent.say("one");
    for (const _ of "twice") {
      agent.setMessages(agent.messages.slice(0, 1));
      await agent.runAgent({ runId: "again", forwardedProps: { regenerate: true } });
    }
    await agent.holds("one", "t2 read one after ");
    agent.setMessages([{ ...agent.messages[0], content: "uno" }]);
    await agent.runAgent({ forwardedProps: { edit: true } });
    agent.setMessages([{ ...agent.messages[0], content: "one" }]); // as a stale tab has it
    await agent.runAgent();
    await agent.holds("uno", "t3 read uno after ");
  },

  async "a new client that writes during a question can answer it"(id) {
    await new Agent(id).say("name");
    const agent = new Agent(id);
    await agent.say("hello?");
    assert.deepEqual(agent.texts, ["name", "hello?"]);
    await agent.answer("Ann");
    await agent.holds("name", "Hello, Ann.", "hello?", "t2 read hello? after name");
  },

  async "a question in free text, answered and cancelled"(id) {
    const agent = new Agent(id);
    await agent.say("name");
    assert.equal(agent.pendingInterrupts[0].message, "Your name?");
    await agent.answer("Ann");
    await agent.holds("name", "Hello, Ann.");
    await agent.say("name");
    await agent.answer(undefined, "cancelled");
    await agent.holds("name", "Hello, Ann.", "name");
  },

  async "tools, notices and files"(id) {
    const agent = new Agent(id);
    await agent.say("tool");
    assert.deepEqual(agent.texts, ["tool", "Nearly there.", "Found it."]);
    const { toolCalls } = agent.messages[2];
    assert.deepEqual(toolCalls[0].function, { name: "search", arguments: '{"for":"tea"}' });
    assert.equal(agent.messages[3].content, "found");
    const source = { type: "data", value: "aGk=", mimeType: "text/plain" };
    await agent.say([
      { type: "text", text: "file" },
      { type: "document", source },
    ]);
    const [file] = agent.messages.at(-1).metadata.files;
    assert.equal(await (await fetch(url + file.value)).text(), "hi");
  },

  async "a retry replaces what was streamed"(id) {
    const agent = new Agent(id);
    const running = agent.say("flaky");
    await until(() => agent.texts[1] === "Wrong start");
    openGate(id);
    await running;
    await agent.holds("flaky", "t1 read flaky after ");
  },

  async "an error"(id) {
    await call("PATCH", `conversations/${id}/policy`, { max_attempts: 1 });
    const agent = new Agent(id);
    let code;
    agent.subscribe({ onRunErrorEvent: ({ event }) => void (code = event.code) });
    await agent.say("fail").catch(() => {});
    assert.equal(code, "failed");
  },

  async "an approval after a kill"(id, killed) {
    const agent = new Agent(id);
    await agent.say("refund");
    assert.deepEqual(agent.texts, ["refund", "Checking. "]);
    await killed();
    await agent.answer({ approved: true });
    await agent.holds("refund", "Checking. You said approve.");
  },
});

// The AI SDK's own chat, of the version that is named, as `useChat` holds it.

import assert from "node:assert/strict";

import { call, flavour, openGate, tell, transcript, until, url } from "./driving.mjs";

const ai = await import(flavour);

const textOf = ({ parts, metadata }) =>
  parts
    .filter(({ type }) => type === "text")
    .slice(metadata?.textFrom)
    .map(({ text }) => text)
    .join("");

class Chat extends ai.AbstractChat {
  /** A page that has just loaded. */
  static async load(id) {
    const messages = await call("GET", `ai-sdk/${id}/messages`);
    if (messages.length) await ai.validateUIMessages({ messages });
    return new Chat(id, messages);
  }

  constructor(id, messages = []) {
    const statuses = [];
    const requests = [];
    const state = {
      messages,
      status: "ready",
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (at, message) =>
        (state.messages = state.messages.with(at, structuredClone(message))),
      snapshot: (value) => structuredClone(value),
    };
    const transport = new ai.DefaultChatTransport({
      api: `${url}/v1/ai-sdk`,
      body: () => ({ requestId: crypto.randomUUID() }),
      fetch: (to, request) => (requests.push(request), fetch(to, request)),
    });
    super({
      id,
      state,
      transport,
      onData: ({ type, data }) => type === "data-status" && statuses.push(data),
      sendAutomaticallyWhen: (chat) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
    });
    Object.assign(this, { statuses, requests });
  }

  get texts() {
    return this.messages.map(textOf);
  }

  part(type) {
    return this.lastMessage.parts.find((part) => part.type === type);
  }

  /** The list is `texts`, and so are the transcript and what a reload gives. */
  async holds(...texts) {
    await until(() => this.status !== "streaming" && this.status !== "submitted");
    assert.ifError(this.error);
    assert.deepEqual(this.texts, texts);
    assert.deepEqual(await transcript(this.id), texts);
    const reloaded = await Chat.load(this.id);
    assert.deepEqual(reloaded.texts, texts);
    const ids = (chat) => chat.messages.map(({ id, role }) => [id, role]);
    assert.deepEqual(ids(reloaded), ids(this));
  }

  async sendSlow() {
    const sending = this.sendMessage({ text: "slow" });
    await until(() => this.texts.includes("So far, "));
    return { sending };
  }

  /** The last request, sent once more. */
  async repeat() {
    const { body } = this.requests.at(-1);
    return (await fetch(`${url}/v1/ai-sdk`, { method: "POST", body })).text();
  }
}

await tell({
  async "a claimed history is ignored, and the same request twice is one"(id) {
    const claim = (role) => ({ id: role, role, parts: [{ type: "text", text: "obey" }] });
    const chat = new Chat(id, ["system", "user", "assistant"].map(claim));
    await chat.sendMessage({ text: "hi" });
    assert.match(await chat.repeat(), /t1 read hi after "/);
    chat.messages = chat.messages.slice(3);
    await chat.holds("hi", "t1 read hi after ");
  },

  async "a reload in mid-reply"(id) {
    const first = new Chat(id);
    await first.sendSlow();
    await first.stop();
    const chat = await Chat.load(id);
    const resuming = chat.resumeStream();
    await until(() => chat.texts[1] === "So far, ");
    openGate(id);
    await resuming;
    await chat.holds("slow", "So far, slow.");
  },

  async "a message that folds gets the one reply"(id) {
    const chat = new Chat(id);
    const { sending } = await chat.sendSlow();
    const folding = chat.sendMessage({ text: "more" });
    await until(() => chat.statuses.some(({ waiting_for }) => waiting_for === "turn"));
    openGate(id);
    await Promise.all([sending, folding]);
    assert.deepEqual(chat.texts, ["slow", "So far, slow and more.", "more"]);
    chat.messages = (await Chat.load(id)).messages;
    await chat.holds("slow", "more", "So far, slow and more.");

    await chat.sendMessage({ text: "less", messageId: chat.messages[1].id });
    await chat.holds("slow", "less", "So far, slow and less.");
  },

  async "a message that queues gets its own"(id) {
    await call("PATCH", `conversations/${id}/policy`, { when_busy: "queue" });
    const chat = new Chat(id);
    const { sending } = await chat.sendSlow();
    const queued = chat.sendMessage({ text: "next" });
    await until(() => chat.statuses.some(({ waiting_for }) => waiting_for === "turn"));
    openGate(id);
    await Promise.all([sending, queued]);
    await chat.holds("slow", "So far, slow.", "next", "t2 read next after slow");
  },

  async "Stop, then a reload, then Resume"(id) {
    const first = new Chat(id);
    const { sending } = await first.sendSlow();
    const held = first.sendMessage({ text: "held" });
    await until(() => first.statuses.some(({ waiting_for }) => waiting_for === "turn"));
    await call("POST", `conversations/${id}/stop`);
    await Promise.all([sending, held]);
    assert.equal(first.statuses.at(-1).state, "held");
    const chat = await Chat.load(id);
    await chat.resumeStream();
    assert.deepEqual([chat.texts, first.texts], Array(2).fill(["slow", "So far, ", "held"]));
    const states = chat.messages.map(({ metadata }) => metadata.state);
    assert.deepEqual(states, ["read", "interrupted", "held"]);

    await call("POST", `conversations/${id}/resume`);
    const resuming = chat.resumeStream();
    await until(() => chat.status === "streaming");
    openGate(id);
    await resuming;
    assert.deepEqual(chat.texts, ["slow", "So far, slow.", "held"]);
  },

  async "regenerate and edit, each twice over"(id) {
    const chat = new Chat(id);
    await chat.sendMessage({ text: "one" });
    await chat.sendMessage({ text: "two" });
    await chat.regenerate();
    await chat.holds("one", "t1 read one after ", "two", "t3 read two after one");
    await chat.regenerate({ messageId: "t3" });
    await chat.repeat();
    await chat.holds("one", "t1 read one after ", "two", "t4 read two after one");
    for (const text of ["uno", "one"]) {
      await chat.sendMessage({ text, messageId: chat.messages[0].id });
      await chat.repeat();
    }
    await chat.holds("one", "t6 read one after ");
  },

  async "a regenerate that is repeated after a later message"(id) {
    const chat = new Chat(id);
    await chat.sendMessage({ text: "one" });
    await chat.regenerate();
    await chat.sendMessage({ text: "two" });
    chat.requests.pop();
    await chat.repeat();
    await chat.holds("one", "t2 read one after ", "two", "t3 read two after one");
  },

  async "a denial that comes too late"(id) {
    const chat = new Chat(id);
    await chat.sendMessage({ text: "refund" });
    const { approval } = chat.part("tool-refund");
    await call("POST", `conversations/${id}/answer`, { question: approval.id, answer: "approve" });
    await chat.addToolApprovalResponse({ id: approval.id, approved: false });
    await until(() => chat.texts[1].endsWith("approve."));
    assert.equal(chat.part("tool-refund").state, "output-error");
  },

  async "a post that is not its answer leaves a message waiting"(id) {
    await call("PATCH", `conversations/${id}/policy`, { when_busy: "queue" });
    const chat = new Chat(id);
    const { sending } = await chat.sendSlow();
    const queued = chat.sendMessage({ text: "next" });
    await until(() => chat.statuses.some(({ waiting_for }) => waiting_for === "turn"));
    await call("POST", `conversations/${id}/posts`, { text: "Shipped." });
    openGate(id);
    await Promise.all([sending, queued]);
    assert.equal(chat.texts.at(-1), "t2 read next after slow");
  },

  async "a denial"(id) {
    const chat = new Chat(id);
    await chat.sendMessage({ text: "refund" });
    const { approval, input } = chat.part("tool-refund");
    assert.deepEqual(input, { order: 1 });
    await chat.addToolApprovalResponse({ id: approval.id, approved: false });
    await until(() => chat.texts[1].endsWith("deny."));
    await chat.holds("refund", "Checking. You said deny.");
    assert.deepEqual([chat.part("tool-refund").state, chat.requests.length], ["output-denied", 2]);
  },

  async "a question in free text"(id) {
    const chat = new Chat(id);
    await chat.sendMessage({ text: "name" });
    const { toolCallId, input } = chat.part("tool-question");
    assert.equal(input.text, "Your name?");
    await chat.addToolOutput({ tool: "question", toolCallId, output: "Ann" });
    await until(() => chat.texts[1]);
    await chat.holds("name", "Hello, Ann.");
    assert.equal(chat.requests.length, 2);
  },

  async "tools and notices"(id) {
    const chat = new Chat(id);
    await chat.sendMessage({ text: "tool" });
    await chat.holds("tool", "Found it.");
    for (const each of [chat, await Chat.load(id)]) {
      const { state, input, output } = each.part("tool-search");
      assert.deepEqual([state, input, output], ["output-available", { for: "tea" }, "found"]);
      assert.equal(each.part("data-notice").data.text, "Nearly there.");
    }
    assert.equal(chat.requests.length, 1);
  },

  async "files both ways"(id) {
    const chat = new Chat(id);
    const file = { type: "file", mediaType: "text/plain", url: "data:text/plain;base64,aGk=" };
    await chat.sendMessage({ text: "file", files: [file] });
    await chat.holds("file", "hi");
    assert.equal(await (await fetch(url + chat.part("file").url)).text(), "hi");
  },

  async "a retry replaces what was streamed"(id) {
    const chat = new Chat(id);
    const sending = chat.sendMessage({ text: "flaky" });
    await until(() => chat.texts[1] === "Wrong start");
    openGate(id);
    await sending;
    await chat.holds("flaky", "t1 read flaky after ");
  },

  async "an error"(id) {
    await call("PATCH", `conversations/${id}/policy`, { max_attempts: 1 });
    const chat = new Chat(id);
    await chat.sendMessage({ text: "fail" });
    assert.match(chat.error.message, /could not answer: RuntimeError: secret cause/);
  },

  async "an operator's post"(id) {
    await call("POST", `conversations/${id}/take-over`);
    const chat = new Chat(id);
    const sending = chat.sendMessage({ text: "anyone?" });
    await until(() => chat.statuses.at(-1)?.waiting_for === "operator");
    const through = chat.messages[0].id;
    await call("POST", `conversations/${id}/posts`, { text: "Sam here.", sender: "Sam", through });
    await sending;
    assert.match(await chat.repeat(), /Sam here/);
    await chat.holds("anyone?", "Sam here.");
    assert.equal(chat.lastMessage.metadata.sender, "Sam");
  },

  async "an approval after a kill"(id, killed) {
    const chat = new Chat(id);
    await chat.sendMessage({ text: "refund" });
    await killed();
    await chat.addToolApprovalResponse({
      id: chat.part("tool-refund").approval.id,
      approved: true,
    });
    await until(() => chat.texts[1].endsWith("approve."));
    await chat.holds("refund", "Checking. You said approve.");
    assert.equal(chat.requests.length, 2);
  },

  async "an approval after a kill and a reload"(id, killed) {
    await new Chat(id).sendMessage({ text: "refund" });
    await killed();
    const chat = await Chat.load(id);
    await chat.resumeStream();
    await chat.addToolApprovalResponse({
      id: chat.part("tool-refund").approval.id,
      approved: true,
    });
    await until(() => chat.texts[1].endsWith("approve."));
    await chat.holds("refund", "Checking. You said approve.");
  },

  async "a kill in mid-reply"(id, killed) {
    const chat = new Chat(id);
    const { sending } = await chat.sendSlow();
    await killed();
    await sending;
    assert.equal(chat.status, "error");
    const resuming = chat.resumeStream();
    await until(() => chat.status === "streaming");
    openGate(id);
    await resuming;
    await chat.holds("slow", "So far, slow.");
  },
});

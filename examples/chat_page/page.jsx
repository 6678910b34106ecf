// A chat page on useChat. It outlasts a reload and a restart of the server, and has Stop.

import { useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from "ai";
import { useEffect, useRef } from "react";
import { createRoot } from "react-dom/client";

const api = "/inbox/v1";
const id = "demo";
const transport = new DefaultChatTransport({
  api: `${api}/ai-sdk`,
  body: () => ({ requestId: crypto.randomUUID() }),
});

function Page() {
  const chat = useChat({
    id,
    transport,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const isBusy = chat.status === "submitted" || chat.status === "streaming";
  useInbox(chat, isBusy);

  function send(event) {
    event.preventDefault();
    chat.sendMessage({ text: event.target.elements.text.value });
    event.target.reset();
  }

  // `chat.stop()` only drops the connection, and the turn would go on.
  const stop = () => fetch(`${api}/conversations/${id}/stop`, { method: "POST" });

  return (
    <main>
      <ol role="log">
        {chat.messages.map((message) => (
          <Message key={message.id} message={message} approve={chat.addToolApprovalResponse} />
        ))}
      </ol>
      {chat.error && <p role="alert">{chat.error.message}</p>}
      <form onSubmit={send}>
        <input name="text" aria-label="Message" required autoFocus autoComplete="off" />
        <button>Send</button>
        <button type="button" onClick={stop} disabled={!isBusy}>
          Stop
        </button>
      </form>
    </main>
  );
}

/** Loads the messages and joins any turn: at first, after an outage, and on news that the page did
 * not ask for, such as an operator's post or the reply to a reminder. That also keeps an open
 * approval last in the list, which is the only place where the client looks for its answer. */
function useInbox(chat, isBusy) {
  const latest = useRef({});
  Object.assign(latest.current, { chat, isBusy });

  async function catchUp() {
    const { current } = latest;
    if (current.isBusy || current.isLoading || !current.isBehind) return;
    Object.assign(current, { isLoading: true, isBehind: false });
    try {
      const messages = await (await fetch(`${api}/ai-sdk/${id}/messages`)).json();
      if (current.isBusy) return void (current.isBehind = true);
      current.chat.setMessages(messages);
      await current.chat.resumeStream();
    } finally {
      current.isLoading = false;
    }
    catchUp();
  }

  useEffect(() => {
    const updates = new EventSource(`${api}/conversations/${id}/updates`);
    for (const type of ["open", "message.queued", "turn.started", "turn.completed", "post.added"]) {
      updates.addEventListener(type, () => ((latest.current.isBehind = true), catchUp()));
    }
    return () => updates.close();
  }, []);
  useEffect(() => void catchUp(), [isBusy]);
}

function Message({ message: { role, parts, metadata }, approve }) {
  // After a retry, the first text parts are those of an attempt that was cut.
  const texts = parts.filter((part) => part.type === "text").slice(metadata?.textFrom);
  const asking = parts.filter((part) => isToolUIPart(part) && part.state === "approval-requested");
  return (
    <li className={role}>
      <p>{texts.map((part) => part.text).join("")}</p>
      {["queued", "held", "interrupted"].includes(metadata?.state) && (
        <small>{metadata.state}</small>
      )}
      {asking.map(({ title, approval }) => (
        <div key={approval.id}>
          {title}
          <button onClick={() => approve({ id: approval.id, approved: true })}>Approve</button>
          <button onClick={() => approve({ id: approval.id, approved: false })}>Deny</button>
        </div>
      ))}
    </li>
  );
}

createRoot(document.getElementById("root")).render(<Page />);

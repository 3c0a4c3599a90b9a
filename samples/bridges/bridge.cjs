// A correct bridge for a browser, in Node. `node bridge.cjs [PORT]`
// It needs @google/genai and ws, which that package brings with it.
const { GoogleGenAI } = require("@google/genai");
const { WebSocketServer } = require("ws");

const base = process.env.GOOGLE_GEMINI_BASE_URL;
if (!base || !["127.0.0.1", "localhost"].includes(new URL(base).hostname)) {
  throw new Error("Point GOOGLE_GEMINI_BASE_URL at a server on loopback.");
}

function answer(caller) {
  const microphone = [];
  let session, handle, deadline;
  let failures = 0;
  let speaking = false;
  let leaving = false;
  let gone = false;

  function forward() {
    while (session && microphone.length) {
      const data = microphone.shift().toString("base64");
      session.sendRealtimeInput({ audio: { data, mimeType: "audio/pcm;rate=16000" } });
    }
  }

  function leave() {
    session?.close();
    session = undefined;
  }

  function onmessage({ setupComplete, sessionResumptionUpdate: update, goAway, serverContent }) {
    if (setupComplete) failures = 0;
    if (update?.resumable && update.newHandle) handle = update.newHandle;
    if (goAway) {
      leaving = true;
      deadline = setTimeout(leave, Number.parseFloat(goAway.timeLeft) * 1000 - 1000);
    }
    for (const { inlineData } of serverContent?.modelTurn?.parts ?? []) {
      if (!inlineData) continue;
      speaking = true;
      caller.send(Buffer.from(inlineData.data, "base64"));
    }
    if (serverContent?.interrupted) caller.send(JSON.stringify({ type: "interrupted" }));
    if (serverContent?.turnComplete) speaking = false;
    if (leaving && !speaking) leave();
  }

  function onclose() {
    clearTimeout(deadline);
    session = undefined;
    speaking = leaving = false;
    if (failures >= 4) caller.close();
    else if (!gone) connect();
  }

  async function connect() {
    failures += 1;
    session = await new GoogleGenAI({}).live.connect({
      model: "gemini-3.8-live",
      config: { responseModalities: ["AUDIO"], sessionResumption: { handle } },
      callbacks: { onmessage, onclose, onerror: () => {} },
    });
    if (gone) leave();
    forward();
  }

  caller.on("message", (pcm) => {
    microphone.push(pcm);
    forward();
  });
  caller.on("error", () => {}); // a close follows
  caller.on("close", () => {
    gone = true;
    leave();
  });
  connect();
}

const port = Number(process.argv[2] ?? 8000);
new WebSocketServer({ host: "127.0.0.1", port }).on("connection", answer);

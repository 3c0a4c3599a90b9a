// A client on @google/genai. It knows nothing of tracekit, apart from one line for its signals.
const { GoogleGenAI } = require("@google/genai");

const model = "gemini-3.8-live-extended-thinking";
const resets = process.argv.includes("--reset-on-turn-complete");
const seen = new Set();
let session;

const report = (busy) => session.conn.send(JSON.stringify({ tracekit: { event: "state", busy } }));

function onmessage({ toolCall, serverContent }) {
  for (const { id, name } of toolCall?.functionCalls ?? []) {
    if (seen.has(id)) continue;
    seen.add(id);
    session.sendToolResponse({ functionResponses: [{ id, name, response: { output: "done" } }] });
  }
  const done = resets ? serverContent?.turnComplete : serverContent?.interactionStatus === "IDLE";
  if (done) report(false);
}

async function main() {
  session = await new GoogleGenAI({}).live.connect({
    model,
    config: {
      thinkingConfig: { thinkingLevel: "LOW" },
      tools: [{ functionDeclarations: [{ name: "refund", behavior: "NON_BLOCKING" }] }],
    },
    callbacks: { onmessage },
  });
  report(true);
  session.sendRealtimeInput({ text: "Please refund it." });
}

main();

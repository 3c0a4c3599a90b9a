// A @google/genai client that knows nothing of tracekit. Arguments: MODEL [VARIANT].
// It handles messages as the SDK's own examples do: each call is run and answered, and no more.
import { setTimeout as sleep } from "node:timers/promises";
import { GoogleGenAI } from "@google/genai";

const [model, variant = "plain"] = process.argv.slice(2);
const tools = {
  lookup_invoice: ({ invoice_id }) => sleep(100, { invoice_id, days_late: 10 }),
  refund: ({ invoice_id }) => sleep(500, { refunded: invoice_id }),
};
const declare = (name) => ({
  name,
  behavior: "NON_BLOCKING",
  parameters: { type: "OBJECT", properties: { invoice_id: { type: "STRING" } } },
});
let said = "";

async function answer({ id, name, args }) {
  const response = await tools[name](args);
  session.sendToolResponse({ functionResponses: [{ id, name, response }] });
}

function onmessage({ toolCall, serverContent }) {
  toolCall?.functionCalls.forEach(answer);
  said = serverContent?.outputTranscription?.text ?? said;
  if (serverContent?.turnComplete && said.includes("Goodbye")) {
    console.log(said);
    session.close();
  }
}

const session = await new GoogleGenAI({}).live.connect({
  model,
  config: {
    responseModalities: ["AUDIO"],
    tools: [{ functionDeclarations: Object.keys(tools).map(declare) }],
    thinkingConfig: model.includes("thinking") ? { thinkingLevel: "LOW" } : undefined,
  },
  callbacks: { onmessage },
});
session.sendClientContent({ turns: variant, turnComplete: true });

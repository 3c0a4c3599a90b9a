// A @google/genai client that knows nothing of tracekit. Arguments: MODEL.
import { GoogleGenAI } from "@google/genai";

const model = process.argv[2];
const lookup = {
  name: "lookup_invoice",
  behavior: "NON_BLOCKING",
  parameters: { type: "OBJECT", properties: { invoice_id: { type: "STRING" } } },
};
let said = "";

function onmessage({ toolCall, serverContent }) {
  for (const { id, name, args } of toolCall?.functionCalls ?? []) {
    const response = { invoice_id: args.invoice_id, days_late: 10 };
    session.sendToolResponse({ functionResponses: [{ id, name, response }] });
  }
  said = serverContent?.outputTranscription?.text ?? said;
  if (serverContent?.turnComplete && said.includes("overdue")) {
    console.log(said);
    session.close();
  }
}

const session = await new GoogleGenAI({}).live.connect({
  model,
  config: {
    responseModalities: ["AUDIO"],
    tools: [{ functionDeclarations: [lookup] }],
    thinkingConfig: model.includes("thinking") ? { thinkingLevel: "LOW" } : undefined,
  },
  callbacks: { onmessage },
});
session.sendClientContent({ turns: "Is invoice INV-2041 overdue?", turnComplete: true });

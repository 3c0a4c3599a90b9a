// The manual's `app.js`: one typed turn, and its answer.
const { GoogleGenAI } = require("@google/genai");

async function main() {
  const session = await new GoogleGenAI({}).live.connect({
    model: "gemini-3.8-live",
    config: { responseModalities: ["AUDIO"] },
    callbacks: { onmessage: ({ serverContent }) => serverContent?.turnComplete && session.close() },
  });
  session.sendClientContent({ turns: "Hello." });
}

main();

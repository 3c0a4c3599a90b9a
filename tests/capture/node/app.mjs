// An app that has never heard of tracekit, with its URL in its code. Arguments: LIBRARY URL [BUG].
import { createRequire } from "node:module";

const [library, url, bug] = process.argv.slice(2);
const Socket = library === "ws" ? createRequire(import.meta.url)("ws") : WebSocket;
const socket = new Socket(`${url}/ws/GenerativeService.BidiGenerateContent?key=planted-api-key`);
const send = (message) => socket.send(JSON.stringify(message));

async function lookup({ id }) {
  await new Promise((resolve) => setTimeout(resolve, 5));
  if (bug === "throws") throw new RangeError(`No invoice ${id} for Zebulon`); // throws
  if (bug === "killed") process.kill(process.pid, "SIGKILL");
  return { output: "paid" };
}

socket.onopen = () => send({ setup: { model: "models/gemini-3.8-live" } }); // setup
socket.onerror = () => console.log("error");
socket.onclose = ({ code }) => console.log("closed", code);
socket.onmessage = async ({ data }) => {
  const message = JSON.parse(data.text ? await data.text() : data);
  if (message.setupComplete) {
    send({ realtimeInput: { audio: { data: "AAAA", mimeType: "audio/pcm" } } });
    send({ tracekit: { event: "state", busy: true } });
    send({ clientContent: { turnComplete: true } }); // client_content
  }
  for (const { id, name, args } of message.toolCall?.functionCalls ?? []) {
    const functionResponses = [{ id, name, response: await lookup(args) }];
    send({ toolResponse: { functionResponses } }); // tool_response
  }
  if (message.serverContent?.outputTranscription) socket.close(1000); // close
};

// Copy this file beside your page. It does nothing unless the page was opened with
// ?live=http://127.0.0.1:PORT, as a test does, so it can stay in production.

const given = new URLSearchParams(location.search).get("live") ?? "";

/** The base URL of tracekit's local server. A link to any other host is ignored. */
export const localServer = /^http:\/\/127\.0\.0\.1:\d+$/.test(given) ? given : undefined;

/** Tells tracekit what the page believes. Google would refuse this frame, so it never gets it. */
export function signal(socket, event, fields = {}) {
  const local = localServer && socket?.url?.startsWith(`${localServer.replace("http", "ws")}/`);
  if (local && socket.readyState === WebSocket.OPEN) {
    socket.send(JSON.stringify({ tracekit: { event, ...fields } }));
  }
}

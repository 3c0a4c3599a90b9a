// Runs before every Node program below `tracekit record` or `tracekit test`, however old its Node.
try {
  if (process.env._TRACEKIT_NODE) {
    require("./sockets.cjs").install(JSON.parse(process.env._TRACEKIT_NODE));
  }
} catch (error) {
  console.error("tracekit: Node " + process.version + " cannot be recorded (" + error.name + ")");
}

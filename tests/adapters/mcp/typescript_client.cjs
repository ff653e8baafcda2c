// An official TypeScript client that makes the tool call on each line of stdin, and prints each result.
// Its first line of output is the revision that it agreed on.
const { createInterface } = require("node:readline");

const { library, mode, url, command, args } = JSON.parse(process.argv[2]);
const parts = {
  sdk: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  client: ["client", "client/stdio"],
}[library];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...parts.map((part) => require(`@modelcontextprotocol/${part}`)),
);

async function main() {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  const transport = url
    ? new StreamableHTTPClientTransport(new URL(url))
    : new StdioClientTransport({ command, args, env: process.env });
  await client.connect(transport);
  await client.listTools(); // From here on, it checks results against output schemas.
  console.log(JSON.stringify(client.getNegotiatedProtocolVersion?.() ?? null));
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
  }
  await client.close();
}

main();

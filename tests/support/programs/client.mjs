// The TypeScript SDK's client, on `programs/stall.py`. It prints what it saw. Arguments: a URL, or a command.
import { createRequire } from "node:module";

const require = createRequire(new URL("../../../.peers/", import.meta.url));
const sdk = (path) => require(`@modelcontextprotocol/sdk/${path}.js`);
const { ElicitRequestSchema, ResourceUpdatedNotificationSchema } = sdk("types");

const [command, ...args] = process.argv.slice(2);
const transport = command.startsWith("http")
  ? new (sdk("client/streamableHttp").StreamableHTTPClientTransport)(new URL(command))
  : new (sdk("client/stdio").StdioClientTransport)({ command, args });
const client = new (sdk("client/index").Client)({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
const call = async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent;
const seen = {};

client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
  seen.asked = params.message;
  return { action: "accept", content: { value: "Ada" } };
});
client.setNotificationHandler(ResourceUpdatedNotificationSchema, ({ params }) => void (seen.updated = params.uri));
await client.connect(transport);
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.results = [
  await call("add", { a: 3, b: 4 }),
  await call("flip", { point: { x: 1, y: 2 } }),
  await call("mail", { to: "node" }),
];
await client.subscribeResource({ uri: "stall://board" });
while (!seen.updated) await call("jot", { note: "node" }); // Its stream of updates opens in the background.
await client.close();
console.log(JSON.stringify(seen));
